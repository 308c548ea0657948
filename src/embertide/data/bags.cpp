#include "embertide/data/bags.h"

#include <cmath>

#include "embertide/compute/scalar_math.h"
#include "embertide/data/cells.h"
#include "embertide/data/schema.h"

namespace embertide {

Key bucket_of(float value, std::span<const float> bounds) {
  if (!bounds.empty())
    return static_cast<Key>(std::ranges::upper_bound(bounds, value) - bounds.begin());
  const float size = std::abs(value);
  const float log = size > 2 ? portable_log(size) : 0;
  const auto bucket = static_cast<Key>(size > 2 ? 3 + std::floor(log * log) : size);
  return value < 0 ? ~bucket : bucket;
}

void truncate_bags(IdColumn& column, size_t length, bool keep_last) {
  uint32_t kept = 0;
  for (size_t row = 1, begin = 0; row < column.offsets.size(); ++row) {
    const size_t end = column.offsets[row];
    const size_t count = std::min(end - begin, length);
    const size_t first = keep_last ? end - count : begin;
    for (size_t i = first; i < first + count; ++i, ++kept) {
      column.keys[kept] = column.keys[i];
      if (!column.weights.empty()) column.weights[kept] = column.weights[i];
    }
    column.offsets[row] = kept;
    begin = end;
  }
  if (column.offsets.empty()) return;
  column.keys.resize(kept);
  if (!column.weights.empty()) column.weights.resize(kept);
}

void finish_bags(const SparseFeature& feature, IdColumn& column) {
  if (feature.max_length > 0) truncate_bags(column, feature.max_length, feature.keep_last);
  if (feature.offset != 0) {
    for (Key& key : column.keys) key += feature.offset;
  }
  if (feature.hash_size > 0) {
    for (Key& key : column.keys) key = hashed_key(key, feature.hash_size);
  }
}

void repeat_bag(IdColumn& column, size_t rows) {
  const size_t length = column.keys.size();
  const auto repeat = [length, rows](auto& values) {
    if (values.empty()) return;
    values.resize(length * rows);
    for (size_t i = length; i < values.size(); ++i) values[i] = values[i - length];
  };
  repeat(column.keys);
  repeat(column.weights);
  column.key_count();  // throws if there are too many
  for (size_t row = 2; row <= rows && !column.offsets.empty(); ++row) {
    column.offsets.push_back(static_cast<uint32_t>(row * length));
  }
}

void cross_bags(const IdColumn& first, const IdColumn& second, size_t rows, Faults& faults,
                IdColumn& out) {
  out.clear();
  if (!first.offsets.empty() || !second.offsets.empty()) out.ensure_offsets();
  for (size_t row = 0; row < rows; ++row) {
    const size_t count = first.bag(row).size() * second.bag(row).size();
    if (count > max_crossed_keys) {
      faults.add(row, "the cross has ", count, " keys, beyond the limit of ", max_crossed_keys,
                 "; give its lists a max_length");
    } else {
      Key* keys = out.keys.extend(count);
      for (const Key a : first.bag(row)) {
        for (const Key b : second.bag(row)) *keys++ = crossed_key(a, b);
      }
    }
    if (!out.offsets.empty()) out.offsets.push_back(out.key_count());
  }
}

}  // namespace embertide
