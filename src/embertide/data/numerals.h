#pragma once

// Numbers as programs write them, and as people and spreadsheets do.

#include <cstdint>
#include <optional>
#include <string_view>

namespace embertide {

// What stands between a number's whole part and its fraction. The other sign groups thousands.
// While it is unknown, 1.234 is a fraction, 1,5 is too, and 1,234 is refused.
enum class DecimalMark : uint8_t { unknown, point, comma };

// NaN for the usual spellings of a missing value, and nothing for text that is no finite number.
// It takes grouped thousands, a currency sign, a percentage, full-width digits, and for a minus
// brackets, U+2212 or a sign at the end.
std::optional<double> number_of_text(std::string_view text,
                                     DecimalMark mark = DecimalMark::unknown);

// The value of 1 to 15 digits, which a double holds exactly, and -1 for any other text.
inline int64_t small_integer(std::string_view text) {
  if (text.empty() || text.size() > 15) return -1;
  int64_t value = 0;
  for (const char letter : text) {
    if (letter < '0' || letter > '9') return -1;
    value = 10 * value + (letter - '0');
  }
  return value;
}

// Without the spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);

// A quick test that most cells pass. Text that does is its own `trimmed`.
inline bool has_plain_ends(std::string_view text) {
  const auto plain = [](char letter) { return static_cast<signed char>(letter) > ' '; };
  return !text.empty() && plain(text.front()) && plain(text.back());
}

// For ASCII letters.
inline char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
}
bool equal_in_any_case(std::string_view a, std::string_view b);

}  // namespace embertide
