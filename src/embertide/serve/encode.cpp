#include "embertide/serve/encode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "embertide/compute/kernels.h"

namespace embertide {
namespace {

void encode_int8(std::span<const float> values, std::byte* out) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  // Rounded up, so that no value passes 127.
  const float least_scale = std::max(largest / 127, 0x1p-126F);
  const auto scale = static_cast<uint16_t>((std::bit_cast<uint32_t>(least_scale) + 0xffff) >> 16);
  for (const float value : values) {
    *out++ = static_cast<std::byte>(std::lrint(value / float_of_bfloat(scale)));
  }
  std::memcpy(out, &scale, sizeof scale);
}

}  // namespace

bool encode_row(RowCoding coding, std::span<const float> values, std::byte* out) {
  const float limit = coding == RowCoding::fp16 ? largest_half : 0x1p127F;
  if (!kernels().dense.within(values.data(), values.size(), limit)) return false;
  if (coding == RowCoding::fp32) std::memcpy(out, values.data(), values.size_bytes());
  if (coding == RowCoding::int8) encode_int8(values, out);
  for (size_t i = 0; coding == RowCoding::fp16 && i < values.size(); ++i) {
    const uint16_t half = nearest_half(values[i]);
    std::memcpy(out + i * sizeof half, &half, sizeof half);
  }
  return true;
}

}  // namespace embertide
