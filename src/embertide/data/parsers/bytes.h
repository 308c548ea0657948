#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace embertide {

// From any address. Every machine that the engine builds on is little-endian, as the formats are.
template <typename T>
T load(const char* bytes) {
  T value = 0;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

// The same as ==, without a call for text of the length that most names have.
[[gnu::always_inline]] inline bool same_text(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  const auto same_ends = [&]<typename T>(T) {
    const size_t last = size - sizeof(T);
    return load<T>(&a.front()) == load<T>(&b.front()) && load<T>(&a[last]) == load<T>(&b[last]);
  };
  if (size < 2 || size > 16) return a == b;
  return size >= 8   ? same_ends(uint64_t{})
         : size >= 4 ? same_ends(uint32_t{})
                     : same_ends(uint16_t{});
}

}  // namespace embertide
