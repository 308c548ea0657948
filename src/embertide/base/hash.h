#pragma once

// Stored rows and keys depend on these functions, so their results can never change.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "embertide/base/portable.h"

namespace embertide {

// The 64-bit form of an id. Every value is an ordinary key.
using Key = uint64_t;

// The finaliser of SplitMix64: a bijection in which every input bit reaches every output bit.
ET_INLINE constexpr uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

ET_INLINE constexpr uint64_t unmix64(uint64_t x) {
  x = (x ^ (x >> 31) ^ (x >> 62)) * 0x319642b2d24d8ec3ULL;
  x = (x ^ (x >> 27) ^ (x >> 54)) * 0x96de1b173f119089ULL;
  return x ^ (x >> 30) ^ (x >> 60);
}
static_assert(unmix64(mix64(0xfedcba9876543210ULL)) == 0xfedcba9876543210ULL);

// The finaliser of MurmurHash3, for loops that must vectorise with 32-bit multiplies.
ET_INLINE constexpr uint32_t mix32(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

// Derives a stream of random numbers from a parent stream and a counter.
ET_INLINE constexpr uint64_t substream(uint64_t stream, uint64_t counter) {
  return mix64(mix64(stream + 0x9e3779b97f4a7c15ULL) ^ counter);
}

// Draw number `index` of a stream.
ET_INLINE constexpr uint32_t random_bits(uint64_t stream, uint32_t index) {
  const uint32_t first = mix32(static_cast<uint32_t>(stream) + index * 0x9e3779b9U);
  return mix32(first ^ static_cast<uint32_t>(stream >> 32));
}

// XXH3, 64 bits.
uint64_t hash_bytes(const void* data, size_t size, uint64_t seed = 0);
inline uint64_t hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }

}  // namespace embertide
