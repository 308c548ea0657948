#pragma once

#include <cstddef>

#include "embertide/base/portable.h"

namespace embertide {

// A borrowed row-major matrix whose rows are `stride` values apart.
template <typename T>
struct MatrixView {
  T* data = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  size_t stride = 0;

  ET_INLINE T* row(size_t index) const { return data + index * stride; }
  ET_INLINE MatrixView row_range(size_t begin, size_t end) const {
    return {row(begin), end - begin, cols, stride};
  }
  ET_INLINE MatrixView col_range(size_t begin, size_t end) const {
    return {data + begin, rows, end - begin, stride};
  }
  ET_INLINE operator MatrixView<const T>() const { return {data, rows, cols, stride}; }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

template <typename T>
ET_INLINE MatrixView<T> packed_matrix(T* data, size_t rows, size_t cols) {
  return {data, rows, cols, cols};
}

// Rows start on cache lines, and an odd number of them apart, so a column spreads over all of a
// cache's sets.
ET_INLINE size_t padded_stride(size_t width) {
  return width < 16 ? width : ((width + 15) / 16 | 1) * 16;
}

// A factor of a product: a matrix or its transpose.
struct Factor {
  ConstMatrix matrix;
  bool transposed = false;

  ET_INLINE size_t rows() const { return transposed ? matrix.cols : matrix.rows; }
  ET_INLINE size_t cols() const { return transposed ? matrix.rows : matrix.cols; }
  ET_INLINE Factor row_range(size_t begin, size_t end) const {
    return {transposed ? matrix.col_range(begin, end) : matrix.row_range(begin, end), transposed};
  }
  ET_INLINE Factor col_range(size_t begin, size_t end) const {
    return {transposed ? matrix.row_range(begin, end) : matrix.col_range(begin, end), transposed};
  }
};

}  // namespace embertide
