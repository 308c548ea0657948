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

// Without the spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);

// For ASCII letters.
inline char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
}
bool equal_in_any_case(std::string_view a, std::string_view b);

}  // namespace embertide
