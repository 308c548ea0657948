#pragma once

#include <cstdint>
#include <string_view>

namespace embertide {

// The Castagnoli CRC, by the processor's own instruction where it has one.
uint32_t crc32c(std::string_view bytes);
uint32_t portable_crc32c(std::string_view bytes);

}  // namespace embertide
