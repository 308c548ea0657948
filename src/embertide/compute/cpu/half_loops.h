#pragma once

// Kernels over rows of 16 bits.

#if defined(__F16C__)
#include <immintrin.h>
#endif

#include "embertide/compute/cpu/loops.h"
#include "embertide/compute/half_row.h"

namespace embertide {
namespace {

// Widening is exact, so the instructions for it give the bits of float_of_half.
template <size_t Count>
ET_INLINE void widen(const Half* in, float* out, FixedWidth<Count> /*count*/) {
#if defined(__AVX512F__)
  if constexpr (Count == 16) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    return _mm512_storeu_ps(out, _mm512_maskz_cvtph_ps(0xffff, halves));
  }
#endif
#if defined(__F16C__)
  for (size_t i = 0; Count >= 8 && i < Count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i));
    _mm256_storeu_ps(out + i, _mm256_cvtph_ps(halves));
  }
  if constexpr (Count == 4) _mm_storeu_ps(out, _mm_cvtph_ps(_mm_loadu_si64(in)));
  if constexpr (Count == 1) *out = _cvtsh_ss(*in);
#elif defined(__aarch64__)
  using Native [[gnu::may_alias]] = __fp16;
#pragma omp simd
  for (size_t i = 0; i < Count; ++i) out[i] = reinterpret_cast<const Native*>(in)[i];
#else
#pragma omp simd
  for (size_t i = 0; i < Count; ++i) out[i] = float_of_half(in[i]);
#endif
}

// Calls body(first, count, floats) for runs of a row's weights.
template <typename Body>
ET_INLINE void each_widened(const void* row, size_t width, const Body& body) {
  in_runs(width, [&](size_t first, auto count) __attribute__((always_inline)) {
    float values[16];
    widen(static_cast<const Half*>(row) + first, values, count);
    body(first, count, values);
  });
}

ET_INLINE void copy_halves(const void* row, float* out, size_t width) {
  in_runs(width, [&](size_t first, auto count) {
    widen(static_cast<const Half*>(row) + first, out + first, count);
  });
}

ET_INLINE void add_scaled_halves(float scale, const float* row, float* out, size_t width) {
  each_widened(row, width, [&](size_t first, auto count, const float* values) {
    add_scaled(scale, values, out + first, count);
  });
}

inline void narrow(const float* values, uint16_t* out, size_t count) {
  Half* halves = out;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) halves[i] = nearest_half(values[i]);
}

// The sum of a row's squared gradients, in the order that `Math` has.
template <typename Math>
ET_INLINE float half_row_squares(const Update& update, HalfRow<Math> row, float kept,
                                 const float* gradient) {
  typename Math::Squares squares;
  each_widened(row.data, row.dim, [&](size_t first, auto count, const float* weights) {
    squares.add(first, count,
                [&](size_t i) { return gradient[first + i] + update.l2 * (weights[i] * kept); });
  });
  return squares.total();
}

// Without `Keep` it changes nothing, and returns whether the row could hold the results.
template <bool Keep, typename Math>
ET_INLINE bool step_half_row(const Update& update, HalfRow<Math> row, float kept,
                             const float* gradient, uint32_t noise) {
  float shared = 0;
  unsigned faults = 0;
  if constexpr (Math::by_row) {
    float moment = *row.floats();
    shared = Math::share(update, half_row_squares(update, row, kept, gradient), row.dim, moment);
    faults = moment <= largest_bfloat ? 0 : 1;
    if constexpr (Keep) *row.floats() = moment;
  }
  each_widened(row.data, row.dim, [&](size_t first, auto count, const float* weights) {
    unsigned found = 0;
    const auto step = [&](size_t i) {
      const Stepped to =
          row.step(update, first + i, weights[i] * kept, gradient[first + i], shared);
      if constexpr (Keep) row.store(first + i, to.w, to.a, to.b, noise);
      return Keep || to.fits() ? 0U : 1U;
    };
#pragma omp simd reduction(| : found)
    for (size_t i = 0; i < count; ++i) found |= step(i);
    faults |= found;
  });
  return faults == 0;
}

// Returns the place of the first row at fault, or the count of rows.
template <bool Keep, typename Math, typename Width>
[[gnu::flatten, gnu::noinline]] size_t step_half_rows(const Update update, const RowUpdates job,
                                                      Width width) {
  constexpr size_t ahead = fetch_ahead / 2;
  const size_t count = job.gradients.rows;
  for (size_t i = 0; i < count; ++i) {
    if (i + ahead < count) {
      const float* coming = job.rows.row(job.slots[i + ahead]);
      prefetch_unaligned(coming, job.rows.cols);
      if constexpr (Keep) __builtin_prefetch(job.headers + job.slots[i + ahead]);
    }
    const Slot slot = job.slots[i];
    if (slot == 0) continue;
    const uint32_t noise = Keep ? row_noise(job.noise, job.keys[i]) : 0;
    const HalfRow<Math> row = {job.rows.row(slot), width};
    const float kept = kept_by_now(update, job.kept, i);
    if (!step_half_row<Keep>(update, row, kept, job.gradients.row(i), noise)) return i;
    if constexpr (Keep) job.mark.put_on(job.headers[slot]);
  }
  return count;
}

template <bool Keep>
ET_INLINE size_t step_halves(const Update& update, const RowUpdates& job) {
  size_t end = 0;
  with_row_math(update.rule, [&]<typename Math>(Math) {
    with_width(job.gradients.cols,
               [&](auto width) { end = step_half_rows<Keep, Math>(update, job, width); });
  });
  return end;
}

inline size_t find_overflow(const Update& update, const RowUpdates& job) {
  return step_halves<false>(update, job);
}

}  // namespace
}  // namespace embertide
