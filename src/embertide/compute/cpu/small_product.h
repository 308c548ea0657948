#pragma once

// Products of matrices too small to repay packing, such as one for each sample.

#include "embertide/compute/cpu/loops.h"

namespace embertide {
namespace {

// A block of the output stays in registers while the inner dimension passes.
template <size_t height, size_t width>
ET_INLINE void product_block(const SmallProduct& p, size_t row, size_t col) {
  float sums[height][width] = {};
  for (size_t k = 0; k < p.b.rows; ++k) {
    const float* b = p.b.row(k) + col;
#pragma GCC unroll 4
    for (size_t r = 0; r < height; ++r) {
      const float a = p.a[(row + r) * p.a_row_stride + k * p.a_col_stride];
#pragma omp simd
      for (size_t c = 0; c < width; ++c) sums[r][c] += a * b[c];
    }
  }
#pragma GCC unroll 4
  for (size_t r = 0; r < height; ++r) {
    float* out = p.out.row(row + r) + col;
    if (p.accumulate) {
      add_scaled(1, sums[r], out, width);
    } else {
      copy_values(sums[r], out, width);
    }
  }
}

template <size_t height>
ET_INLINE void product_rows(const SmallProduct& p, size_t row) {
  size_t col = 0;
  for (; col + 16 <= p.out.cols; col += 16) product_block<height, 16>(p, row, col);
  for (; col + 4 <= p.out.cols; col += 4) product_block<height, 4>(p, row, col);
  for (; col < p.out.cols; ++col) product_block<height, 1>(p, row, col);
}

inline void small_product(const SmallProduct& given) {
  const SmallProduct p = given;
  size_t row = 0;
  for (; row + 4 <= p.out.rows; row += 4) product_rows<4>(p, row);
  for (; row < p.out.rows; ++row) product_rows<1>(p, row);
}

}  // namespace
}  // namespace embertide
