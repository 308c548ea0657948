#include "embertide/train/structure.h"

#include <cmath>
#include <map>

#include "embertide/base/error.h"
#include "embertide/nn/members.h"
#include "embertide/nn/targets.h"

namespace embertide {
namespace {

// By a table's name, the part of a field that it settles.
std::map<std::string, Field> fields_by_table(const Json& definition) {
  std::map<std::string, Field> fields;
  for (size_t place = 0; const Json& table : definition["tables"].items()) {
    fields[table["name"].text()] = {.table = place++,
                                    .dim = table["dim"].integer(1, TableSettings::max_dim)};
  }
  for (const Json& name : definition.get("frozen", Json::array({})).items()) {
    if (fields.contains(name.text())) fields[name.text()].frozen = true;
  }
  return fields;
}

}  // namespace

Structure::Structure(Json definition)
    : definition_(std::move(definition)),
      schema_(definition_["schema"], Targets::weighted_labels),
      losses_(schema_.labels.begin(), schema_.labels.end()),
      graph_(wire_inputs(), definition_["layers"].items()) {
  const size_t outputs = output_width(schema_.labels);
  const Shape& output = graph_.output().shape;
  if (!output.ragged.empty() || output.width() != outputs || !graph_.output().needs_gradient) {
    invalid("the labels need a trainable output of shape (batch, ", outputs, "), but layer ",
            in_quotes(graph_.output().name), " gives ", output.text());
  }
  with_members_apart(graph_);  // refuses an ensemble that could not be trained
}

std::vector<GraphInput> Structure::wire_inputs() {
  enum Type : uint8_t { dense, bags, sequence, targets };
  const std::map<std::string, Field> by_table = fields_by_table(definition_);
  std::vector<GraphInput> inputs;
  for (const Json& settings : definition_["inputs"].items()) {
    const size_t type = settings["type"].choice({"dense", "bags", "sequence", "targets"});
    if (type == dense) {
      inputs.push_back(wire_dense(settings, inputs.size()));
      continue;
    }
    if (type == targets) {
      inputs.push_back(wire_targets(settings, inputs.size()));
      continue;
    }
    size_t width = 0;
    for (const Json& each : type == bags ? settings["fields"].items() : std::vector{settings}) {
      const auto found = by_table.find(each["table"].text());
      if (found == by_table.end()) invalid("there is no table ", in_quotes(each["table"].text()));
      Field& field = fields_.emplace_back(found->second);
      field.feature = schema_.sparse_place(each["feature"].text());
      field.pooling = type == bags ? parse_pooling(each["pool"]) : Pooling::sum;
      field.sequence = type == sequence;
      field.weighted = type == bags || each.get("weighted", false).boolean();
      field.input = inputs.size();
      field.first_value = std::exchange(width, width + field.dim);
    }
    const std::string ragged = type == sequence ? settings["feature"].text() : "";
    inputs.push_back({settings["name"].text(), {ragged, {width}}, true});
  }
  return inputs;
}

GraphInput Structure::wire_dense(const Json& settings, size_t input) {
  std::vector<Range>& sources = dense_inputs_.emplace_back(DenseInput{input}).sources;
  size_t width = 0;
  for (const Json& each : settings["features"].items()) {
    const DenseFeature& feature = schema_.dense_feature(each.text());
    if (sources.empty() || sources.back().end != feature.first_value)
      sources.push_back({feature.first_value, feature.first_value});
    sources.back().end += feature.width;
    width += feature.width;
  }
  return {settings["name"].text(), {"", {width}}, false};
}

// A Catalogue puts them after the dense features.
GraphInput Structure::wire_targets(const Json& settings, size_t input) {
  retrieves_ = true;
  const Range columns = {schema_.layout().dense,
                         schema_.layout().dense + TargetColumns<Matrix>::width};
  dense_inputs_.push_back({input, {columns}});
  return {settings["name"].text(), {"", {columns.size()}}, false};
}

void Structure::find_fields(Batch& batch, BatchFields& fields) const {
  fields.extents.rows = batch.rows;
  for (const Field& field : fields_) {
    if (!field.sequence) continue;
    IdColumn& column = batch.ids[field.feature];
    if (column.borrowed != nullptr)
      column.keys.append({std::exchange(column.borrowed, nullptr), batch.rows});
    column.ensure_offsets();
    fields.extents.ragged[schema_.sparse[field.feature].name] = column.offsets;
    while (field.weighted && fields.singles.size() <= column.keys.size()) {
      fields.singles.push_back(static_cast<uint32_t>(fields.singles.size()));
    }
  }
  fields.ids.clear();
  for (const Field& field : fields_) {
    const IdColumn& column = batch.ids[field.feature];
    FieldIds& ids =
        fields.ids.emplace_back(FieldIds{.keys = column.keys, .pooling = field.pooling});
    if (column.borrowed != nullptr) ids.keys = {column.borrowed, batch.rows};
    if (!field.weighted) continue;
    ids.offsets = column.offsets;
    if (field.sequence) ids.offsets = {fields.singles.data(), column.keys.size() + 1};
    ids.weights = column.weights;
  }
}

void Structure::fill_dense(ConstMatrix given, FunctionRef<Matrix(size_t)> place_of) const {
  for (const auto& [input, sources] : dense_inputs_) {
    // Only training has targets.
    if (!sources.empty() && sources.back().end > given.cols) continue;
    const Matrix out = place_of(input).row_range(0, given.rows);
    for (size_t first = 0; const Range& source : sources) {
      kernels().dense.copy(given.col_range(source.begin, source.end),
                           out.col_range(first, first + source.size()), false);
      first += source.size();
    }
  }
}

void Structure::settle(size_t output, Matrix values, uint64_t rows_before) const {
  if (output == 0 && retrieves_)
    invalid("this model recommends items, and gives no score for a row; use recommend");
  // Keeping a share of the negatives divides the odds by it.
  const auto correction = static_cast<float>(std::log(schema_.negative_rate));
  for (size_t row = 0; row < values.rows; ++row) {
    float* first = values.row(row);
    if (!std::all_of(first, first + values.cols, [](float x) { return std::isfinite(x); })) {
      invalid("the model's output for row ", rows_before + row + 1, " is not finite");
    }
    if (output == 0) *first += correction;
  }
}

void Structure::write_scores(size_t output, Matrix values, float* scores) const {
  const Matrix out = packed_matrix(scores, values.rows, values.cols);
  kernels().dense.copy(values, out, false);
  if (output != 0) return;
  for (size_t first = 0; const LabelLoss& loss : losses_) {
    loss.to_scores(out.col_range(first, first + loss.width()));
    first += loss.width();
  }
}

}  // namespace embertide
