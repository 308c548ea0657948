#pragma once

// Loops over a functor, which the kernels and the layers share.

#include "embertide/compute/matrix.h"

namespace embertide {

template <size_t Width>
struct FixedWidth {
  ET_INLINE constexpr operator size_t() const { return Width; }
};

// Covers `count` values with calls of body(first, width), whose widths are compile-time constants.
template <typename Body>
ET_INLINE void in_chunks(size_t count, const Body& body) {
  size_t first = 0;
  for (; first + 16 <= count; first += 16) body(first, FixedWidth<16>{});
  for (; first + 4 <= count; first += 4) body(first, FixedWidth<4>{});
  for (; first < count; ++first) body(first, FixedWidth<1>{});
}

// out[r][c] = value(r, c) from row `begin`. `value` may use the same place of `out`, but no other.
template <typename Value>
ET_INLINE void fill_matrix(Matrix out, const Value& value, size_t begin = 0) {
  for (size_t r = begin; r < out.rows; ++r) {
    float* row = out.row(r);
    ET_SIMD
    for (size_t c = 0; c < out.cols; ++c) row[c] = value(r, c);
  }
}

inline constexpr size_t sum_lanes = 16;

ET_INLINE float add_lanes(float total, const float* sums) {
  for (size_t lane = 0; lane < sum_lanes / 4; ++lane) {
    total += (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12]);
  }
  return total;
}

// The sum of term(i), in 16 interleaved lanes at every level, whatever its vector width.
template <typename Term>
ET_INLINE float lane_sum(size_t count, const Term& term) {
  float sums[sum_lanes] = {};
  size_t i = 0;
  for (; i + sum_lanes <= count; i += sum_lanes) {
    ET_SIMD
    for (size_t lane = 0; lane < sum_lanes; ++lane) sums[lane] += term(i + lane);
  }
  float total = 0;
  for (; i < count; ++i) total += term(i);
  return add_lanes(total, &sums[0]);
}

// The largest term(i), of at least one.
template <typename Term>
ET_INLINE float lane_max(size_t count, const Term& term) {
  constexpr size_t lanes = 16;
  const auto larger = [](float a, float b) { return a < b ? b : a; };
  float most[lanes];
  for (float& each : most) each = term(0);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    ET_SIMD
    for (size_t lane = 0; lane < lanes; ++lane) most[lane] = larger(most[lane], term(i + lane));
  }
  for (; i < count; ++i) most[0] = larger(most[0], term(i));
  for (size_t lane = 1; lane < lanes; ++lane) most[0] = larger(most[0], most[lane]);
  return most[0];
}

// Each inlines all of `body`. Their copy of it keeps what it has captured in registers.
template <typename Body>
[[gnu::flatten]] void at_baseline(const Body& body) {
  Body{body}();
}
#if defined(__x86_64__)
template <typename Body>
[[gnu::flatten, gnu::target("avx2")]] void at_avx2(const Body& body) {
  Body{body}();
}
template <typename Body>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw")]] void at_avx512(
    const Body& body) {
  Body{body}();
}
#endif

// Runs `body` as compiled for the level that has these Kernels::vector_bits.
template <typename Body>
void at_level([[maybe_unused]] size_t vector_bits, const Body& body) {
#if defined(__x86_64__)
  if (vector_bits == 512) return at_avx512(body);
  if (vector_bits == 256) return at_avx2(body);
#endif
  at_baseline(body);
}

}  // namespace embertide
