#include "embertide/data/parsers/crc32c.h"

#include <array>

#include "embertide/data/parsers/bytes.h"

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
// What 128 zero bytes make of each byte of a state.
constexpr size_t run_bytes = 128;
constexpr auto run_steps = [] {
  std::array<std::array<uint32_t, 256>, 4> steps{};
  for (size_t bit = 0; bit < 32; ++bit) {
    uint32_t state = 1U << bit;
    for (size_t i = 0; i < run_bytes; ++i) state = state >> 8 ^ byte_steps[state & 0xff];
    for (size_t byte = 0; byte < 256; ++byte)
      steps[bit / 8][byte] ^= (byte >> bit % 8 & 1) != 0 ? state : 0;
  }
  return steps;
}();

uint32_t after_run(uint32_t state) {
  return run_steps[0][state & 0xff] ^ run_steps[1][state >> 8 & 0xff] ^
         run_steps[2][state >> 16 & 0xff] ^ run_steps[3][state >> 24];
}

ET_CRC_TARGET uint32_t by_instruction(std::string_view bytes) {
  uint32_t state = UINT32_MAX;
  // The instruction takes three cycles, but can start every cycle.
  for (; bytes.size() >= 3 * run_bytes; bytes.remove_prefix(3 * run_bytes)) {
    uint32_t second = 0;
    uint32_t third = 0;
    for (size_t at = 0; at < run_bytes; at += 8) {
      state = step(state, load<uint64_t>(&bytes[at]));
      second = step(second, load<uint64_t>(&bytes[run_bytes + at]));
      third = step(third, load<uint64_t>(&bytes[2 * run_bytes + at]));
    }
    state = after_run(after_run(state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8))
    state = step(state, load<uint64_t>(&bytes.front()));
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
