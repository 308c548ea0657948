#include "embertide/data/batch.h"

#include <numeric>

#include "embertide/base/error.h"

namespace embertide {
namespace {

void take_rows(ConstMatrix source, std::span<const uint32_t> chosen, Buffer<float>& target) {
  float* out = target.extend(chosen.size() * source.cols);
  for (const uint32_t row : chosen) out = std::copy_n(source.row(row), source.cols, out);
}

void take_bags(const IdColumn& source, std::span<const uint32_t> chosen, IdColumn& target) {
  if (source.offsets.empty()) {
    Key* out = target.keys.extend(chosen.size());
    for (const uint32_t row : chosen) *out++ = source.keys[row];
    return;
  }
  target.ensure_offsets();
  uint32_t* offsets = target.offsets.extend(chosen.size());
  uint32_t total = 0;
  for (const uint32_t row : chosen) {
    *offsets++ = total += source.offsets[row + 1] - source.offsets[row];
  }
  Key* out = target.keys.extend(total);
  for (const uint32_t row : chosen) {
    for (size_t i = source.offsets[row]; i < source.offsets[row + 1]; ++i) *out++ = source.keys[i];
  }
}

}  // namespace

void IdColumn::ensure_offsets() {
  if (!offsets.empty()) return;
  offsets.resize(keys.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0U);
}

void IdColumn::end_bag() {
  if (keys.size() > INT32_MAX) {
    invalid("a batch or shuffle window holds at most ", INT32_MAX, " ids of one column");
  }
  offsets.push_back(static_cast<uint32_t>(keys.size()));
}

void Batch::reset(size_t label_columns, size_t dense_columns, size_t id_columns) {
  rows = 0;
  label_count = label_columns;
  dense_count = dense_columns;
  labels.clear();
  dense.clear();
  ids.resize(id_columns);
  for (IdColumn& column : ids) {
    column.keys.clear();
    column.offsets.clear();
  }
}

void Batch::take(const Batch& source, std::span<const uint32_t> chosen) {
  reset(source.label_count, source.dense_count, source.ids.size());
  rows = chosen.size();
  take_rows(source.label_matrix(), chosen, labels);
  take_rows(source.dense_matrix(), chosen, dense);
  for (size_t i = 0; i < ids.size(); ++i) take_bags(source.ids[i], chosen, ids[i]);
}

}  // namespace embertide
