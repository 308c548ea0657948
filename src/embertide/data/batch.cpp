#include "embertide/data/batch.h"

#include <numeric>

#include "embertide/base/error.h"

namespace embertide {
namespace {

template <typename T>
void append_range(const Buffer<T>& source, size_t begin, size_t end, Buffer<T>& target) {
  if (!source.empty()) target.append({source.data() + begin, end - begin});
}

template <typename T>
void append_rows(const T* source, size_t width, std::span<const uint32_t> chosen,
                 Buffer<T>& target) {
  T* out = target.extend(chosen.size() * width);
  if (width == 1) {
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (i + 48 < chosen.size()) __builtin_prefetch(source + chosen[i + 48]);
      out[i] = source[chosen[i]];
    }
  } else if (width > 1) {
    for (size_t i = 0; i < chosen.size(); ++i) {
      const T* coming = source + chosen[std::min(i + 16, chosen.size() - 1)] * width;
      __builtin_prefetch(coming);
      __builtin_prefetch(coming + width - 1);
      out = std::copy_n(&source[chosen[i] * width], width, out);
    }
  }
}

const Key* single_keys(const IdColumn& column) {
  return column.borrowed != nullptr ? column.borrowed : column.keys.data();
}

// For keys that were appended one to a row.
void extend_offsets(IdColumn& column) {
  if (column.offsets.empty()) return;
  const uint32_t last = column.offsets.back();
  const size_t count = column.key_count() - last;
  uint32_t* offsets = column.offsets.extend(count);
  std::iota(offsets, offsets + count, last + 1);
}

void append_bags(const IdColumn& source, size_t begin, size_t end, IdColumn& target) {
  if (source.offsets.empty()) {
    target.keys.append({single_keys(source) + begin, end - begin});
    extend_offsets(target);
    return;
  }
  target.ensure_offsets();
  append_range(source.keys, source.offsets[begin], source.offsets[end], target.keys);
  append_range(source.weights, source.offsets[begin], source.offsets[end], target.weights);
  const uint32_t shift = target.key_count() - source.offsets[end];
  uint32_t* offsets = target.offsets.extend(end - begin);
  for (size_t row = begin; row < end; ++row) *offsets++ = source.offsets[row + 1] + shift;
}

template <typename T>
void append_items(const Buffer<T>& items, const Buffer<uint32_t>& offsets,
                  std::span<const uint32_t> chosen, T* out) {
  for (const uint32_t row : chosen) {
    for (size_t i = offsets[row]; i < offsets[row + 1]; ++i) *out++ = items[i];
  }
}

void append_bags(const IdColumn& source, std::span<const uint32_t> chosen, IdColumn& target) {
  if (source.offsets.empty()) {
    append_rows(single_keys(source), 1, chosen, target.keys);
    extend_offsets(target);
    return;
  }
  target.ensure_offsets();
  uint32_t* offsets = target.offsets.extend(chosen.size());
  const uint32_t before = target.key_count();
  uint32_t total = before;
  for (const uint32_t row : chosen) {
    *offsets++ = total += source.offsets[row + 1] - source.offsets[row];
  }
  append_items(source.keys, source.offsets, chosen, target.keys.extend(total - before));
  if (!source.weights.empty()) {
    append_items(source.weights, source.offsets, chosen, target.weights.extend(total - before));
  }
  target.key_count();
}

}  // namespace

void IdColumn::clear() {
  borrowed = nullptr;
  keys.clear();
  offsets.clear();
  weights.clear();
}

void IdColumn::ensure_offsets() {
  if (!offsets.empty()) return;
  offsets.push_back(0);
  extend_offsets(*this);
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
  layout = new_layout;
  labels.clear();
  weights.clear();
  dense.clear();
  late.clear();
  ids.resize(layout.sparse);
  for (IdColumn& column : ids) column.clear();
}

void Batch::append(const Batch& source, size_t begin, size_t end) {
  rows += end - begin;
  append_range(source.labels, begin * layout.labels, end * layout.labels, labels);
  append_range(source.weights, begin, end, weights);
  append_range(source.late, begin, end, late);
  append_range(source.dense, begin * layout.dense, end * layout.dense, dense);
  for (size_t i = 0; i < ids.size(); ++i) append_bags(source.ids[i], begin, end, ids[i]);
}

void Batch::append(const Batch& source, std::span<const uint32_t> chosen) {
  rows += chosen.size();
  append_rows(source.labels.data(), layout.labels, chosen, labels);
  append_rows(source.weights.data(), layout.weights, chosen, weights);
  append_rows(source.late.data(), source.late.empty() ? 0 : 1, chosen, late);
  append_rows(source.dense.data(), layout.dense, chosen, dense);
  for (size_t i = 0; i < ids.size(); ++i) append_bags(source.ids[i], chosen, ids[i]);
}

}  // namespace embertide
