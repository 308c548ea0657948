#include "embertide/data/batch.h"

#include <numeric>

#include "embertide/base/error.h"

namespace embertide {

void IdColumn::clear() {
  borrowed = nullptr;
  keys.clear();
  offsets.clear();
  weights.clear();
}

void IdColumn::ensure_offsets() {
  if (!offsets.empty()) return;
  offsets.resize(size_t{key_count()} + 1);
  std::iota(offsets.begin(), offsets.end(), 0U);
}

void IdColumn::refuse_count() {
  invalid("a batch or shuffle window holds at most ", INT32_MAX, " ids of one feature");
}

size_t Batch::bytes() const {
  size_t total = (labels.size() + weights.size() + dense.size()) * sizeof(float) + late.size();
  for (const IdColumn& column : ids) {
    total += sizeof(column) +
             (column.borrowed != nullptr ? rows : column.keys.size()) * sizeof(Key) +
             column.offsets.size() * sizeof(uint32_t) + column.weights.size() * sizeof(float);
  }
  return total;
}

void Batch::reset(const BatchLayout& new_layout) {
  rows = 0;
  events.reset();
  layout = new_layout;
  labels.clear();
  weights.clear();
  dense.clear();
  late.clear();
  ids.resize(layout.sparse);
  for (IdColumn& column : ids) column.clear();
}

void Batch::reset_for(const Batch& sample, size_t expected_rows) {
  reset(sample.layout);
  const auto each_buffer = [&](auto visit) {
    visit(sample.labels, labels);
    visit(sample.weights, weights);
    visit(sample.dense, dense);
    for (size_t i = 0; i < ids.size(); ++i) {
      visit(sample.ids[i].keys, ids[i].keys);
      visit(sample.ids[i].offsets, ids[i].offsets);
      visit(sample.ids[i].weights, ids[i].weights);
    }
  };
  // With a little to spare, since bags vary and a buffer that grows leaves the others.
  const double scale = 1.02 * static_cast<double>(expected_rows) / static_cast<double>(sample.rows);
  std::vector<size_t> sizes;
  each_buffer([&]<typename T>(const Buffer<T>& known, Buffer<T>&) {
    sizes.push_back(static_cast<size_t>(scale * static_cast<double>(known.size())) * sizeof(T));
  });
  std::vector<Memory> blocks = Memory::side_by_side(sizes);
  each_buffer([block = blocks.begin()]<typename T>(const Buffer<T>&, Buffer<T>& own) mutable {
    own = Buffer<T>(std::move(*block++));
  });
}

}  // namespace embertide
