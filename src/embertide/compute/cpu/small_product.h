#pragma once

// Products of matrices too small to repay packing, such as one for each sample. As in a product of
// panels, each value is one chain of multiply-adds, whatever tile it falls in.

#include "embertide/compute/cpu/float_product.h"

namespace embertide {
namespace {

// These two are for outputs that are narrower than the level's vector.
#if defined(__FMA__)
struct QuadUnit {
  using Vector = Quad;
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) {
    sum = _mm_fmadd_ps(_mm_set1_ps(a), b, sum);
  }
};
#else
using QuadUnit = FloatUnit;
#endif

struct SingleUnit {
  using Vector [[gnu::vector_size(4)]] = float;
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) {
#if defined(__FMA__) || defined(__aarch64__)
    sum[0] = __builtin_fmaf(a, b[0], sum[0]);
#else
    sum += a * b;
#endif
  }
};

// A tile of the output stays in registers while the inner dimension passes. Its first `done`
// columns belong to the tile before it, and are left as they are.
template <typename Unit, size_t height, size_t vectors>
ET_INLINE void small_tile(const SmallProduct& p, size_t row, size_t col, size_t done) {
  using Vector = Unit::Vector;
  constexpr size_t lanes = lanes_of<Vector>;
  Vector sums[height][vectors] = {};
  for (size_t k = 0; k < p.b.rows; ++k) {
    const float* a = p.a + row * p.a_row_stride + k * p.a_col_stride;
#pragma GCC unroll 8
    for (size_t r = 0; r < height; ++r) {
#pragma GCC unroll 2
      for (size_t v = 0; v < vectors; ++v) {
        Vector right;
        copy_vector<Vector>(p.b.row(k) + col + v * lanes, &right);
        Unit::multiply_add(a[r * p.a_row_stride], right, sums[r][v]);
      }
    }
  }
  Vector places;
  for (size_t i = 0; i < lanes; ++i) places[i] = static_cast<float>(i);
#pragma GCC unroll 8
  for (size_t r = 0; r < height; ++r) {
#pragma GCC unroll 2
    for (size_t v = 0; v < vectors; ++v) {
      float* out = p.out.row(row + r) + col + v * lanes;
      Vector sum = sums[r][v];
      if (p.accumulate) {
        Vector old;
        copy_vector<Vector>(out, &old);
        sum = old + (places >= static_cast<float>(done) ? sum : Vector{});
      }
      copy_vector<Vector>(&sum, out);
    }
  }
}

template <typename Unit, size_t height, size_t vectors>
ET_INLINE void small_strip(const SmallProduct& p, size_t col, size_t done = 0, size_t row = 0) {
  for (; row + height <= p.out.rows; row += height)
    small_tile<Unit, height, vectors>(p, row, col, done);
  if constexpr (height > 1) small_strip<Unit, height / 2, vectors>(p, col, done, row);
}

// Eight chains run side by side, or each would wait for its last sum. A ragged edge is a whole
// vector that overlaps the one before it.
template <typename Unit>
void small_strips(const SmallProduct& given) {
  constexpr size_t lanes = lanes_of<typename Unit::Vector>;
  const SmallProduct p = given;
  size_t col = 0;
  for (; col + 2 * lanes <= p.out.cols; col += 2 * lanes) small_strip<Unit, 4, 2>(p, col);
  for (; col < p.out.cols; col += lanes) {
    const size_t first = smaller(col, p.out.cols - lanes);
    small_strip<Unit, 8, 1>(p, first, col - first);
  }
}

inline void small_product(const SmallProduct& p) {
  if (p.out.cols >= lanes_of<FloatUnit::Vector>) return small_strips<FloatUnit>(p);
  p.out.cols >= 4 ? small_strips<QuadUnit>(p) : small_strips<SingleUnit>(p);
}

}  // namespace
}  // namespace embertide
