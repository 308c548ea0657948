#pragma once

#include <cstddef>
#include <cstdint>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"
#include "embertide/base/thread_pool.h"
#include "embertide/compute/kernels.h"

namespace embertide {

// The slot of a key that has no row. It holds zeros, so it can be gathered like any other.
inline constexpr Slot no_row = 0;

inline constexpr uint64_t max_steps = (uint64_t{1} << 40) - 1;

struct RowHeader {
  Key key = 0;
  uint64_t step : 40 = 0;  // the store's step count when the row was made or last trained
  uint64_t table : 16 = 0;
  uint64_t used : 1 = 0;
};

// The rows in memory of every table whose rows, with their optimizer state, have one size.
// Growth moves addresses but never slots. Not thread-safe, except that threads may write to
// different slots.
class RowPool {
 public:
  explicit RowPool(size_t width);

  size_t width() const { return width_; }
  size_t slots() const { return headers_.size(); }
  Matrix rows() { return packed_matrix(values_.data(), slots(), width_); }
  float* row(Slot slot) { return values_.data() + slot * width_; }
  RowHeader& header(Slot slot) { return headers_[slot]; }
  const RowHeader* headers() const { return headers_.data(); }

  // Hands out `count` slots with unused headers and undefined values.
  void allocate(size_t count, Slot* slots, ThreadPool& threads);
  void release(Slot slot);

 private:
  void populate(size_t old_values, ThreadPool& threads);

  size_t width_;
  Buffer<float> values_;
  size_t populated_ = 0;  // huge pages of values
  Buffer<RowHeader> headers_;
  Slot first_free_ = no_row;  // free slots are chained through their headers' keys
};

}  // namespace embertide
