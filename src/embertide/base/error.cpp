#include "embertide/base/error.h"

#include <array>
#include <charconv>
#include <cstdio>

namespace embertide {
namespace {

template <typename Float>
std::string shortest(Float value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

std::string number_text(double value) { return shortest(value); }
std::string number_text(float value) { return shortest(value); }

std::string a_or_an(std::string_view noun) {
  return cat(noun.find_first_of("aeiou") == 0 ? "an " : "a ", noun);
}

std::string hex_text(uint64_t value) {
  std::string text(16, '0');
  for (size_t i = text.size(); i-- > 0; value /= 16) text[i] = "0123456789abcdef"[value % 16];
  return text;
}

std::string size_text(uint64_t bytes) {
  constexpr uint64_t mega = 1'000'000;
  const uint64_t megabytes = (bytes + mega - 1) / mega;
  if (megabytes < 10'000)
    return bytes < mega ? cat((bytes + 999) / 1000, "KB") : cat(megabytes, "MB");
  return cat((megabytes + 999) / 1000, "GB");
}

void warn(const std::string& message) {
  std::fputs(cat("embertide: warning: ", message, "\n").c_str(), stderr);
}

std::string in_quotes(std::string_view text) {
  // It cuts between the characters of UTF-8, which have up to 4 bytes.
  size_t longest = 80;
  while (longest > 77 && longest < text.size() && (text[longest] & 0xc0) == 0x80) --longest;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result = "'";
  for (const char letter : text.substr(0, longest)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      result += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    } else {
      result += letter;
    }
  }
  return result + (text.size() > longest ? "...'" : "'");
}

}  // namespace embertide
