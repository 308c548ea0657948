#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"
#include "embertide/compute/matrix.h"

namespace embertide {

class ThreadPool;

// One feature's keys, as a bag for each row.
struct IdColumn {
  Buffer<Key> keys;
  Buffer<uint32_t> offsets;  // rows + 1 of them, or none while every row has exactly one key
  Buffer<float> weights;     // one for each key, or none; a weighted feature always has offsets
  // In place of `keys`, one for each row, owned by someone else. Only for a batch to append from,
  // or to find a model's fields in.
  const Key* borrowed = nullptr;

  void clear();
  void ensure_offsets();
  // As an offset. Throws if there are too many.
  uint32_t key_count() const {
    if (keys.size() > INT32_MAX) refuse_count();
    return static_cast<uint32_t>(keys.size());
  }
  std::span<const Key> bag(size_t row) const {
    if (offsets.empty()) return {&keys[row], 1};
    return {keys.data() + offsets[row], keys.data() + offsets[row + 1]};
  }

 private:
  [[noreturn]] static void refuse_count();
};

// How many values of each kind a row has.
struct BatchLayout {
  size_t labels = 0;
  size_t weights = 0;  // 0 or 1
  size_t dense = 0;
  size_t sparse = 0;
};

// Decoded rows, ready for a model. Its buffers are reused from batch to batch.
struct Batch {
  size_t rows = 0;
  BatchLayout layout;
  Buffer<float> labels;  // row-major
  Buffer<float> weights;
  Buffer<float> dense;  // row-major, after the transforms
  std::vector<IdColumn> ids;
  Buffer<uint8_t> late;  // for each row, if the rows are divided by time

  // If its rows are not what is trained on: how many events they hold.
  std::optional<size_t> events;

  size_t samples() const { return events.value_or(rows); }
  ConstMatrix label_matrix() const { return packed_matrix(labels.data(), rows, layout.labels); }
  ConstMatrix dense_matrix() const { return packed_matrix(dense.data(), rows, layout.dense); }
  size_t bytes() const;

  void reset(const BatchLayout& new_layout);
  // Empties it, and gives it new memory, in huge pages, for this many rows like those of `sample`,
  // which has some.
  void reset_for(const Batch& sample, size_t expected_rows);
  // Appends rows of a batch with the same layout: a range of them, or these, in this order.
  // With `threads`, they share the copying of many rows.
  void append(const Batch& source, size_t begin, size_t end, ThreadPool* threads = nullptr);
  void append(const Batch& source, std::span<const uint32_t> chosen, ThreadPool* threads = nullptr);
};

}  // namespace embertide
