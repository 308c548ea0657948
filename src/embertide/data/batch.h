#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"
#include "embertide/compute/matrix.h"

namespace embertide {

// One field's keys, as a bag for each row.
struct IdColumn {
  Buffer<Key> keys;
  Buffer<uint32_t> offsets;  // rows + 1 of them, or none while every row has exactly one key

  void ensure_offsets();
  // Ends the current row's bag. Only once there are offsets.
  void end_bag();
};

// Decoded rows, ready for a model. Its buffers are reused from batch to batch.
struct Batch {
  size_t rows = 0;
  size_t label_count = 0;
  size_t dense_count = 0;
  Buffer<float> labels;  // row-major
  Buffer<float> dense;   // row-major, after the transforms
  std::vector<IdColumn> ids;

  ConstMatrix label_matrix() const { return packed_matrix(labels.data(), rows, label_count); }
  ConstMatrix dense_matrix() const { return packed_matrix(dense.data(), rows, dense_count); }

  void reset(size_t label_columns, size_t dense_columns, size_t id_columns);
  // Becomes these rows of `source`, in this order.
  void take(const Batch& source, std::span<const uint32_t> chosen);
};

}  // namespace embertide
