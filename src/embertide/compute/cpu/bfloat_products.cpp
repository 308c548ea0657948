// Products of bfloat16 factors with float32 sums. It is compiled once, for AVX-512 BF16, which
// every CPU with AMX has too. The first of a cell's two values is its lower half.

#include <immintrin.h>

#include "embertide/compute/cpu/amx_product.h"
#include "embertide/compute/cpu/transpose.h"

namespace embertide {
namespace {

struct BfloatUnit {
  using Vector [[gnu::vector_size(64)]] = float;
  static constexpr size_t panels = 4;
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) {
    sum = _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, _mm512_set1_ps(a)),
                           __builtin_bit_cast(__m512bh, b));
  }
};

// The compilers' intrinsics take no template arguments, and GCC's do not say that they read memory.
struct AmxTiles {
  static void configure(const TileShapes& shapes) { asm volatile("ldtilecfg %0" ::"m"(shapes)); }
  static void release() { asm volatile("tilerelease"); }
  template <int tile>
  static void clear() {
    asm volatile("tilezero %%tmm%c0" ::"n"(tile));
  }
  template <int tile>
  static void load(const float* from, size_t stride) {
    asm volatile("tileloadd (%1,%2,4), %%tmm%c0" ::"n"(tile), "r"(from), "r"(stride) : "memory");
  }
  template <int tile>
  static void store(float* to, size_t stride) {  // NOLINT(readability-non-const-parameter)
    asm volatile("tilestored %%tmm%c0, (%1,%2,4)" ::"n"(tile), "r"(to), "r"(stride) : "memory");
  }
  template <int sums, int a, int b>
  static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(sums), "n"(a), "n"(b));
  }
};

ET_INLINE __mmask16 places_from(size_t first, size_t cols) {
  return static_cast<__mmask16>(first < cols ? (1U << smaller(cols - first, 16)) - 1 : 0);
}

// Sixteen values, which are zeros outside the matrix.
ET_INLINE __m512 values_at(ConstMatrix in, size_t row, size_t column) {
  if (row >= in.rows || column >= in.cols) return _mm512_setzero_ps();
  if (column + 16 <= in.cols) return _mm512_loadu_ps(in.row(row) + column);
  return _mm512_maskz_loadu_ps(places_from(column, in.cols), in.row(row) + column);
}

ET_INLINE __m512i rounded(__m512 first, __m512 second) {
  return __builtin_bit_cast(__m512i, _mm512_cvtne2ps_pbh(second, first));
}

template <typename Cells>
ET_INLINE void fill_cells(Matrix out, const Cells& cells) {
  for (size_t r = 0; r < out.rows; ++r) {
    size_t c = 0;
    for (; c + 16 <= out.cols; c += 16) _mm512_storeu_si512(out.row(r) + c, cells(r, c));
    if (c < out.cols)
      _mm512_mask_storeu_epi32(out.row(r) + c, places_from(c, out.cols), cells(r, c));
  }
}

// Cell (r, c) takes the values (r, 2c) and (r, 2c + 1).
void pair_columns(ConstMatrix in, Matrix out) {
  fill_cells(out, [=](size_t r, size_t c) {
    return rounded(values_at(in, r, 2 * c), values_at(in, r, 2 * c + 16));
  });
}

// Cell (r, c) takes the values (2r, c) and (2r + 1, c).
void pair_rows(ConstMatrix in, Matrix out) {
  const __m512i places = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  const __m512i interleaved = _mm512_add_epi32(
      _mm512_mullo_epi32(places, _mm512_set1_epi32(0x10001)), _mm512_set1_epi32(16 << 16));
  fill_cells(out, [=](size_t r, size_t c) {
    return _mm512_permutexvar_epi16(interleaved,
                                    rounded(values_at(in, 2 * r, c), values_at(in, 2 * r + 1, c)));
  });
}

// What is left of a matrix past some rows and columns, which may be nothing.
ConstMatrix past(ConstMatrix in, size_t rows, size_t cols) {
  if (rows >= in.rows || cols >= in.cols) return {};
  return in.row_range(rows, in.rows).col_range(cols, in.cols);
}

// A transposed factor is paired first, a square at a time, so that half as much is turned.
template <bool inner_rows>
void pack_bfloats(const Factor& values, Matrix cells) {
  if (!values.transposed) return (inner_rows ? pair_rows : pair_columns)(values.matrix, cells);
  constexpr size_t side = 32;
  alignas(64) float room[side * side];
  for (size_t c = 0; c < cells.cols; c += side) {
    for (size_t r = 0; r < cells.rows; r += side) {
      const Matrix out = cells.row_range(r, smaller(r + side, cells.rows))
                             .col_range(c, smaller(c + side, cells.cols));
      const Matrix paired = {&room[0], out.cols, out.rows, side};
      inner_rows ? pair_columns(past(values.matrix, c, 2 * r), paired)
                 : pair_rows(past(values.matrix, 2 * c, r), paired);
      transpose(paired, out);
    }
  }
}

}  // namespace

extern constinit const ProductKernels avx512_bfloat_products = {
    .name = "AVX-512 BF16",
    .cell_values = 2,
    .pack = pack_bfloats<true>,
    .pack_rows = pack_bfloats<false>,
    .multiply = panel_product<BfloatUnit>};

extern constinit const ProductKernels amx_products = {.name = "AMX",
                                                      .cell_values = 2,
                                                      .depth_unit = amx_side,
                                                      .pack = pack_bfloats<true>,
                                                      .pack_rows = pack_bfloats<false>,
                                                      .multiply = amx_product<AmxTiles>};

}  // namespace embertide
