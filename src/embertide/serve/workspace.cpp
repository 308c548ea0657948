#include "embertide/serve/workspace.h"

namespace embertide {
namespace {

// Fields with this many ids between them wait for memory together.
constexpr size_t group_ids = 256;

}  // namespace

Workspace::Workspace(const Structure& structure, const Schema& features)
    : structure_(structure),
      features_(features),
      transformer_(features),
      plan_(structure.graph(), Mode::inference, Whole::inputs, serial_) {}

void Workspace::take(const ServedModel& model, std::span<const RawColumn> columns, size_t begin,
                     size_t end, KnownIds* known) {
  columns_.clear();
  for (const auto& [column, shared] : columns) {
    columns_.push_back({shared ? column : column.from(begin), shared});
  }
  Faults faults(end - begin);
  transformer_.run(columns_, end - begin, TextRules{}, batch_, faults);
  if (faults.any()) {
    const BadRow& bad = faults.first();
    invalid("row ", begin + bad.row + 1, ", column ", in_quotes(bad.column), ": ", bad.cause);
  }
  structure_.find_fields(batch_, fields_);
  if (batch_.rows > 1) narrow_shared_fields();
  fill_inputs(model, known);
}

void Workspace::take(const ServedModel& model, const Batch& batch, size_t begin, size_t end,
                     KnownIds* known) {
  batch_.reset(batch.layout);
  batch_.append(batch, begin, end);
  structure_.find_fields(batch_, fields_);
  fill_inputs(model, known);
}

// Such a field is looked up for the first row alone.
void Workspace::narrow_shared_fields() {
  for (size_t i = 0; i < fields_.ids.size(); ++i) {
    if (!transformer_.is_shared(features_.sparse[structure_.fields()[i].feature])) continue;
    FieldIds& ids = fields_.ids[i];
    const size_t bags = ids.bags() / batch_.rows;
    ids.keys = ids.keys.first(ids.keys.size() / batch_.rows);
    if (!ids.offsets.empty()) ids.offsets = ids.offsets.first(bags + 1);
  }
}

void Workspace::fill_inputs(const ServedModel& model, KnownIds* known) {
  plan_.bind(fields_.extents);
  structure_.fill_dense(batch_.dense_matrix(),
                        [this](size_t input) { return tensors().value(input); });
  const std::vector<Field>& fields = structure_.fields();
  const std::vector<FieldIds>& ids = fields_.ids;
  for (size_t first = 0, end = 0; first < fields.size(); first = end) {
    size_t count = 0;
    for (; end < fields.size() && count < group_ids; ++end) {
      model.hint(fields[end].table, ids[end].keys);
      count += ids[end].keys.size();
    }
    rows_.resize(count);
    for (size_t i = first, at = 0; i < end; at += ids[i++].keys.size()) {
      const size_t found = model.find(fields[i].table, ids[i].keys, rows_.data() + at);
      if (known != nullptr) known->add(i, ids[i].keys.size(), found);
    }
    for (size_t i = first, at = 0; i < end; at += ids[i++].keys.size()) {
      pool_rows(model, i, rows_.data() + at);
    }
  }
}

// By the trainer's own kernel and scales, so that both give the same bits.
void Workspace::pool_rows(const ServedModel& model, size_t index, const std::byte* const* rows) {
  const Field& field = structure_.fields()[index];
  const FieldIds& ids = fields_.ids[index];
  const Matrix all = field.in(tensors().value(field.input));
  const Matrix out = all.row_range(0, ids.bags());
  if (ids.offsets.empty()) {
    kernels().sparse.decode(model.coding(), rows, out);
  } else {
    values_.resize(ids.keys.size() * field.dim);
    const Matrix values = packed_matrix(values_.data(), ids.keys.size(), field.dim);
    kernels().sparse.decode(model.coding(), rows, values);
    while (places_.size() < values.rows) places_.push_back(static_cast<uint32_t>(places_.size()));
    scales_.resize(values.rows);
    if (ids.scaled()) ids.write_scales(scales_.data());
    kernels().sparse.pool({values, places_.data(), places_.data()}, ids.offsets.data(),
                          ids.scaled() ? scales_.data() : nullptr, out);
  }
  for (size_t done = out.rows; done < all.rows; done *= 2) {
    const size_t count = std::min(done, all.rows - done);
    kernels().dense.copy(all.row_range(0, count), all.row_range(done, done + count), false);
  }
}

Matrix Workspace::forward(const ServedModel& model, size_t output, uint64_t rows_before) {
  plan_.forward(model.plan_weights(), output, [](const Tensors&) {});
  structure_.settle(output, tensors().output(output), rows_before);
  return tensors().output(output);
}

}  // namespace embertide
