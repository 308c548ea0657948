#pragma once

// Functions built from the four operations and square roots alone. Unlike the C library's they
// vectorise, and they give the same bits on every machine.

#include <cstdint>

#include "embertide/base/portable.h"

namespace embertide {

inline constexpr float ln2_high = 0.693359375F;  // few bits, so that multiples of it are exact
inline constexpr float ln2_low = -2.12194440e-4F;

// For positive normal numbers.
ET_INLINE float portable_log(float x) {
  // Splits x into 2^exponent * m with m in [sqrt(1/2), sqrt(2)), where 2 atanh(s) converges fast.
  constexpr int32_t root_half = 0x3f3504f3;
  const int32_t shifted = __builtin_bit_cast(int32_t, x) - root_half;
  const auto exponent = static_cast<float>(shifted >> 23);
  const auto m = __builtin_bit_cast(float, (shifted & 0x7fffff) + root_half);
  const float s = (m - 1) / (m + 1);
  const float z = s * s;
  const float series = 1 + z * (1.0F / 3 + z * (1.0F / 5 + z * (1.0F / 7 + z * (1.0F / 9))));
  return exponent * ln2_high + (exponent * ln2_low + 2 * s * series);
}

// log(1 + x) for x >= 0. The last term restores what rounding 1 + x lost.
ET_INLINE float portable_log1p(float x) {
  const float sum = 1 + x;
  return portable_log(sum) + (x - (sum - 1)) / sum;
}

// For x <= 0. It stops falling at e^-87, the edge of the normal numbers.
ET_INLINE float portable_exp(float x) {
  x = x > -87 ? x : -87;
  const auto exponent = static_cast<int32_t>(x * 1.44269504F - 0.5F);
  const auto multiple = static_cast<float>(exponent);
  const float r = x - multiple * ln2_high - multiple * ln2_low;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  return series * __builtin_bit_cast(float, (exponent + 127) << 23);
}

ET_INLINE float sigmoid(float x) {
  const float small = portable_exp(-__builtin_fabsf(x));
  // A NaN fails both comparisons and passes through.
  const float numerator = x >= 0 ? 1 : (x < 0 ? small : x);
  return numerator / (1 + small);
}

// For x in (-1, 1), with the coefficients of Giles, "Approximating the erfinv function".
ET_INLINE float inverse_erf(float x) {
  const float w = -portable_log((1 - x) * (1 + x));
  const float c = w - 2.5F;
  float centre = 2.81022636e-08F * c + 3.43273939e-07F;
  centre = ((centre * c - 3.5233877e-06F) * c - 4.39150654e-06F) * c + 0.00021858087F;
  centre = ((centre * c - 0.00125372503F) * c - 0.00417768164F) * c + 0.246640727F;
  centre = centre * c + 1.50140941F;
  const float t = __builtin_sqrtf(__builtin_fabsf(w)) - 3;
  float tail = -0.000200214257F * t + 0.000100950558F;
  tail = ((tail * t + 0.00134934322F) * t - 0.00367342844F) * t + 0.00573950773F;
  tail = ((tail * t - 0.0076224613F) * t + 0.00943887047F) * t + 1.00167406F;
  tail = tail * t + 2.83297682F;
  return x * (w < 5 ? centre : tail);
}

// Spreads random bits evenly over (-1, 1). Every step is exact.
ET_INLINE float signed_unit(uint32_t bits) {
  return (static_cast<float>(static_cast<int32_t>(bits >> 9)) + 0.5F) * 0x1p-22F - 1;
}

}  // namespace embertide
