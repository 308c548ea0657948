#include "embertide/data/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "embertide/base/error.h"

namespace embertide {
namespace {

template <typename Number>
bool parse_whole_text(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

bool equals_in_any_case(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, [](char letter, char wanted) {
    return (letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) == wanted;
  });
}

}  // namespace

Key key_of_text(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  uint64_t magnitude = 0;
  if ((digits.starts_with('0') && text != "0") || !parse_whole_text(digits, magnitude) ||
      (negative && magnitude > uint64_t{1} << 63)) {
    return hash_text(text);
  }
  return negative ? 0 - magnitude : magnitude;
}

Key key_of_float(double value) {
  if (std::abs(value) > 0x1p53) {
    invalid("the float id ", value, " is beyond 2^53, where floats lose digits; ",
            "store ids as integers or text");
  }
  if (value != std::trunc(value)) invalid("the float id ", value, " is not a whole number");
  return static_cast<Key>(static_cast<int64_t>(value));
}

std::optional<double> number_of_text(std::string_view text) {
  text = trimmed(text);
  const bool plus = text.starts_with('+') && !text.starts_with("+-");
  double value = 0;
  if (parse_whole_text(text.substr(plus ? 1 : 0), value) && std::isfinite(value)) return value;
  constexpr std::array<std::string_view, 10> missing = {"",    "?",    "-",    "na",  "n/a",
                                                        "nan", "null", "none", "\\n", "#n/a"};
  for (const std::string_view spelling : missing) {
    if (equals_in_any_case(text, spelling)) return std::numeric_limits<double>::quiet_NaN();
  }
  return std::nullopt;
}

std::optional<double> label_of_text(std::string_view text) {
  if (equals_in_any_case(trimmed(text), "true")) return 1;
  if (equals_in_any_case(trimmed(text), "false")) return 0;
  return number_of_text(text);
}

std::string_view trimmed(std::string_view text) {
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace embertide
