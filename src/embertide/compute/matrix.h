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

}  // namespace embertide
