#pragma once

#if defined(__AVX512F__)
#include <immintrin.h>
#endif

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

#if defined(__AVX512F__)
// Sixteen rows of sixteen. Four perfect shuffles of its rows turn it.
ET_INLINE void transpose_lines(const float* in, size_t in_stride, float* out, size_t out_stride) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  __m512 rows[5][16];
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; ++i) rows[0][i] = _mm512_loadu_ps(in + i * in_stride);
#pragma GCC unroll 4
  for (size_t pass = 0; pass < 4; ++pass) {
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; ++i) {
      rows[pass + 1][i] =
          _mm512_permutex2var_ps(rows[pass][i / 2], i % 2 == 0 ? low : high, rows[pass][i / 2 + 8]);
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; ++i) _mm512_storeu_ps(out + i * out_stride, rows[4][i]);
}
#endif

// out[c][r] = in[r][c], a cache line of each row of `in` at a time.
inline void transpose(ConstMatrix in, Matrix out) {
  const size_t rows = in.rows / 4 * 4;
  const size_t cols = in.cols / 4 * 4;
  for (size_t first = 0; first < cols; first += 16) {
    size_t r = 0;
#if defined(__AVX512F__)
    for (; r + 16 <= rows && first + 16 <= cols; r += 16)
      transpose_lines(in.row(r) + first, in.stride, out.row(first) + r, out.stride);
#endif
    for (; r < rows; r += 4) {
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
