#pragma once

#include "embertide/compute/matrix.h"

namespace embertide {
namespace {

using Quad [[gnu::vector_size(16)]] = float;

// Compilers make eight shuffles of it.
ET_INLINE void transpose_square(const float* in, size_t in_stride, float* out, size_t out_stride) {
  Quad r[4];
  for (size_t i = 0; i < 4; ++i) __builtin_memcpy(&r[i], in + i * in_stride, sizeof(Quad));
  const Quad a = {r[0][0], r[1][0], r[0][1], r[1][1]};
  const Quad b = {r[2][0], r[3][0], r[2][1], r[3][1]};
  const Quad c = {r[0][2], r[1][2], r[0][3], r[1][3]};
  const Quad d = {r[2][2], r[3][2], r[2][3], r[3][3]};
  const Quad turned[4] = {{a[0], a[1], b[0], b[1]},
                          {a[2], a[3], b[2], b[3]},
                          {c[0], c[1], d[0], d[1]},
                          {c[2], c[3], d[2], d[3]}};
  for (size_t i = 0; i < 4; ++i) __builtin_memcpy(out + i * out_stride, &turned[i], sizeof(Quad));
}

// out[c][r] = in[r][c], a cache line of each row of `in` at a time.
inline void transpose(ConstMatrix in, Matrix out) {
  const size_t rows = in.rows / 4 * 4;
  const size_t cols = in.cols / 4 * 4;
  for (size_t first = 0; first < cols; first += 16) {
    for (size_t r = 0; r < rows; r += 4) {
      for (size_t c = first; c < first + 16 && c < cols; c += 4)
        transpose_square(in.row(r) + c, in.stride, out.row(c) + r, out.stride);
    }
  }
  for (size_t r = 0; r < in.rows; ++r) {
    for (size_t c = r < rows ? cols : 0; c < in.cols; ++c) out.row(c)[r] = in.row(r)[c];
  }
}

}  // namespace
}  // namespace embertide
