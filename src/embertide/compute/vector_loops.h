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
  static_assert(sum_lanes == 16);
  float fours[4];
  ET_SIMD
  for (size_t i = 0; i < 4; ++i) fours[i] = (sums[i] + sums[i + 8]) + (sums[i + 4] + sums[i + 12]);
  return total + fours[0] + fours[1] + fours[2] + fours[3];
}

// `count` is a multiple of the lanes.
template <typename Term>
ET_INLINE float add_in_lanes(float total, size_t count, const Term& term) {
  float sums[sum_lanes] = {};
  for (size_t i = 0; i < count; i += sum_lanes) {
    ET_SIMD
    for (size_t lane = 0; lane < sum_lanes; ++lane) sums[lane] += term(i + lane);
  }
  return add_lanes(total, &sums[0]);
}

// The sum of term(i), in 16 interleaved lanes at every level, whatever its vector width.
template <typename Term>
ET_INLINE float lane_sum(size_t count, const Term& term) {
  const size_t whole = count / sum_lanes * sum_lanes;
  float total = 0;
  for (size_t i = whole; i < count; ++i) total += term(i);
  return add_in_lanes(total, whole, term);
}

// The one column of `out` becomes each row's lane_sum of value(r, c). What is left after a row's
// lanes is a chain of additions, so several rows' chains run side by side.
template <typename Value>
ET_INLINE void sum_each_row(Matrix out, size_t cols, const Value& value) {
  constexpr size_t together = 4;
  const size_t whole = cols / sum_lanes * sum_lanes;
  size_t r = 0;
  for (; r + together <= out.rows; r += together) {
    float totals[together] = {};
    for (size_t c = whole; c < cols; ++c) {
      for (size_t i = 0; i < together; ++i) totals[i] += value(r + i, c);
    }
    for (size_t i = 0; i < together; ++i) {
      const auto term = [&](size_t c) { return value(r + i, c); };
      *out.row(r + i) = whole > 0 ? add_in_lanes(totals[i], whole, term) : totals[i];
    }
  }
  for (; r < out.rows; ++r) *out.row(r) = lane_sum(cols, [&](size_t c) { return value(r, c); });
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
