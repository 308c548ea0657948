#pragma once

// Products in float32. Their multiply-adds are fused at each level that can, so those levels give
// the same bits.

#if defined(__FMA__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "embertide/compute/cpu/live_product.h"
#include "embertide/compute/cpu/loops.h"
#include "embertide/compute/cpu/transpose.h"

namespace embertide {
namespace {

// The sparse kernel loads a vector for each multiply-add, so it pays only below `sparse_percent` of
// values that are not zero. The live kernel reads its lists, so it pays below `live_percent` of
// values that are live.
struct FloatUnit {
#if defined(__AVX512F__)
  using Vector [[gnu::vector_size(64)]] = float;
  static constexpr size_t panels = 4, row_panels = 8, live_percent = 94;
  // Zen 4 does one such multiply-add in a cycle. Others do two, and so wait for the loads.
  static size_t sparse_percent() { return __builtin_cpu_is("amdfam19h") ? 70 : 32; }
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) {
    sum = _mm512_fmadd_ps(_mm512_set1_ps(a), b, sum);
  }
  ET_INLINE static uint32_t marks(const float* values) {
    return _mm512_cmp_ps_mask(_mm512_loadu_ps(values), _mm512_setzero_ps(), _CMP_NEQ_UQ);
  }
#elif defined(__FMA__)
  using Vector [[gnu::vector_size(32)]] = float;
  static constexpr size_t panels = 1, row_panels = 6, live_percent = 76;
  static size_t sparse_percent() { return __builtin_cpu_is("amd") ? 65 : 55; }
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) {
    sum = _mm256_fmadd_ps(_mm256_set1_ps(a), b, sum);
  }
  ET_INLINE static uint32_t marks(const float* values) {
    const Vector set = _mm256_cmp_ps(_mm256_loadu_ps(values), _mm256_setzero_ps(), _CMP_NEQ_UQ);
    return static_cast<uint32_t>(_mm256_movemask_ps(set));
  }
#elif defined(__aarch64__)
  using Vector = float32x4_t;
  static constexpr size_t panels = 1, row_panels = 6, live_percent = 76;
  static size_t sparse_percent() { return 45; }
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) {
    sum = vfmaq_n_f32(sum, b, a);
  }
  ET_INLINE static uint32_t marks(const float* values) {
    return vaddvq_u32(vbicq_u32(uint32x4_t{1, 2, 4, 8}, vceqzq_f32(vld1q_f32(values))));
  }
#else
  using Vector = Quad;
  static constexpr size_t panels = 1, row_panels = 3, live_percent = 76;
  static size_t sparse_percent() { return 65; }
  ET_INLINE static void multiply_add(float a, const Vector& b, Vector& sum) { sum += a * b; }
  ET_INLINE static uint32_t marks(const float* values) {
    uint32_t bits = 0;
    for (uint32_t i = 0; i < 4; ++i) bits |= values[i] != 0 ? 1U << i : 0;
    return bits;
  }
#endif
};

inline void pack_floats(const Factor& values, Matrix cells) {
  const ConstMatrix in = values.matrix;
  if (values.cols() < cells.cols) fill_matrix(cells, [](size_t, size_t) { return 0.0F; });
  if (values.transposed) return transpose(in, cells);
  in_chunks(in.cols, [=](size_t first, auto width) {
    for (size_t k = 0; k < in.rows; ++k)
      copy_values(in.row(k) + first, cells.row(k) + first, width);
  });
}

}  // namespace
}  // namespace embertide
