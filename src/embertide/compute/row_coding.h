#pragma once

// How an exported row holds its values. docs/formats.md has the bytes.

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

// An int8 row's scale is the upper half of a float.
ET_INLINE float float_of_scale(uint16_t scale) {
  return __builtin_bit_cast(float, uint32_t{scale} << 16);
}

}  // namespace embertide
