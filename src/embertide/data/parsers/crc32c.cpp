#include "embertide/data/parsers/crc32c.h"

#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace embertide {
namespace {

constexpr std::array<uint32_t, 256> byte_steps = [] {
  std::array<uint32_t, 256> steps{};
  for (uint32_t byte = 0; byte < steps.size(); ++byte) {
    uint32_t state = byte;
    for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ ((state & 1) != 0 ? 0x82f63b78U : 0);
    steps[byte] = state;
  }
  return steps;
}();

uint32_t finish(uint32_t state, std::string_view bytes) {
  for (const char byte : bytes) {
    state = state >> 8 ^ byte_steps[(state ^ static_cast<unsigned char>(byte)) & 0xff];
  }
  return ~state;
}

#if defined(__x86_64__)
#define ET_CRC_TARGET [[gnu::target("sse4.2")]]
bool has_instruction() { return __builtin_cpu_supports("sse4.2") != 0; }
ET_CRC_TARGET uint32_t step(uint32_t state, uint64_t word) {
  return static_cast<uint32_t>(_mm_crc32_u64(state, word));
}
#elif defined(__aarch64__)
#define ET_CRC_TARGET
bool has_instruction() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
uint32_t step(uint32_t state, uint64_t word) {
  asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
  return state;
}
#endif

#ifdef ET_CRC_TARGET
ET_CRC_TARGET uint32_t by_instruction(std::string_view bytes) {
  uint32_t state = UINT32_MAX;
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    state = step(state, word);
  }
  return finish(state, bytes);
}
#endif

}  // namespace

uint32_t portable_crc32c(std::string_view bytes) { return finish(UINT32_MAX, bytes); }

uint32_t crc32c(std::string_view bytes) {
#ifdef ET_CRC_TARGET
  static const bool fast = has_instruction();
  if (fast) return by_instruction(bytes);
#endif
  return portable_crc32c(bytes);
}

}  // namespace embertide
