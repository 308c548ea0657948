#pragma once

#include <span>

#include "embertide/compute/optimizer.h"
#include "embertide/compute/row_coding.h"

namespace embertide {

// How a table's row holds its values: the weights, and then their optimizer state.
class RowLayout {
 public:
  // The coding is fp32 or fp16.
  RowLayout(RowCoding coding, size_t dim, const Optimizer& optimizer);

  bool half() const { return halves_ > 0; }
  size_t values() const { return values_; }
  // The floats that it takes.
  size_t width() const;

  // Each takes a row's first values, as many as are given.
  bool holds(std::span<const float> values) const;
  // Rounds to the nearest.
  void write(std::span<const float> values, float* row) const;
  void read(const float* row, std::span<float> values) const;

 private:
  size_t dim_;
  size_t values_;
  size_t halves_ = 0;  // the first values, which take 16 bits
};

}  // namespace embertide
