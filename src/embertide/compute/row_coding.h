#pragma once

// How a row holds its weights, in a table or an export. docs/formats.md has the bytes.

#include <cstddef>
#include <cstdint>

#include "embertide/base/portable.h"

namespace embertide {

enum class RowCoding : uint8_t { fp32, fp16, int8 };

ET_INLINE constexpr size_t coded_bytes(RowCoding coding, size_t dim) {
  if (coding == RowCoding::int8) return dim + 2;
  return dim * (coding == RowCoding::fp16 ? 2 : 4);
}

// For finite values. No step makes a denormal float, which tasks would flush to zero.
ET_INLINE float float_of_half(uint16_t half) {
  const uint32_t size = half & 0x7fffU;
  const float normal = __builtin_bit_cast(float, (size << 13) + (112U << 23));
  const float small = static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F;
  const auto bits = __builtin_bit_cast(uint32_t, size < 0x400 ? small : normal);
  return __builtin_bit_cast(float, bits | (half & 0x8000U) << 16);
}

// The upper half of a float.
ET_INLINE float float_of_bfloat(uint16_t bfloat) {
  return __builtin_bit_cast(float, uint32_t{bfloat} << 16);
}

// The roundings below are for magnitudes up to these, which they then never pass.
inline constexpr float largest_half = 65504;
inline constexpr float largest_bfloat = 0x1.fep127F;

// Ties go to even. Floats from 0.5 are as far apart as the smallest halves.
ET_INLINE uint16_t nearest_half(float value) {
  const float size = __builtin_fabsf(value);
  const auto bits = __builtin_bit_cast(uint32_t, size);
  const uint32_t small = __builtin_bit_cast(uint32_t, size + 0.5F) - (126U << 23);
  const uint32_t normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  const uint32_t sign = __builtin_bit_cast(uint32_t, value) >> 16 & 0x8000U;
  return static_cast<uint16_t>((size < 0x1p-14F ? small : normal) | sign);
}

ET_INLINE uint16_t nearest_bfloat(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Each gives one of the value's two neighbours, by the low bits of `random`, so that the mean is
// the value. Halves below 2^-14 are as far apart as those just above.
ET_INLINE uint16_t half_at_random(float value, uint32_t random) {
  const float size = __builtin_fabsf(value);
  const uint32_t small = __builtin_bit_cast(uint32_t, size + 0x1p-14F) - (113U << 23);
  const uint32_t normal = __builtin_bit_cast(uint32_t, size) - (112U << 23);
  const uint32_t sign = __builtin_bit_cast(uint32_t, value) >> 16 & 0x8000U;
  return static_cast<uint16_t>(((size < 0x1p-14F ? small : normal) + (random & 0x1fff)) >> 13 |
                               sign);
}

ET_INLINE uint16_t bfloat_at_random(float value, uint32_t random) {
  return static_cast<uint16_t>((__builtin_bit_cast(uint32_t, value) + (random & 0xffff)) >> 16);
}

}  // namespace embertide
