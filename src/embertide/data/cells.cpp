#include "embertide/data/cells.h"

#include <charconv>
#include <cmath>

#include "embertide/base/error.h"
#include "embertide/data/parsers/bytes.h"

namespace embertide {
namespace {

constexpr double exact_floats = 0x1p53;

// Tells most codes from integers without a branch on each letter, which no CPU could predict.
bool ends_in_a_code(std::string_view text) {
  constexpr uint64_t high_bits = 0xc0c0c0c0c0c0c0c0;  // that neither a digit nor a minus has
  return text.size() >= 8 && (load<uint64_t>(&text[text.size() - 8]) & high_bits) != 0;
}

std::optional<Key> canonical_integer(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  if (digits.starts_with('0') && text != "0") return std::nullopt;
  if (const int64_t small = small_integer(text); small >= 0) return static_cast<Key>(small);
  uint64_t magnitude = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), magnitude);
  if (error != std::errc() || end != digits.data() + digits.size() ||
      (negative && magnitude > uint64_t{1} << 63)) {
    return std::nullopt;
  }
  return negative ? 0 - magnitude : magnitude;
}

// Such as 007 or 61e4, which only look like numbers.
bool is_code(std::string_view text, bool exponents) {
  if (text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9') return true;
  if (exponents && text.find_first_of(".,+") != std::string_view::npos) return false;
  return text.find_first_of("eE") != std::string_view::npos;
}

}  // namespace

Key key_of_text(std::string_view text) {
  if (ends_in_a_code(text)) return hash_text(text);
  const std::optional<Key> integer = canonical_integer(text);
  return integer ? *integer : hash_text(text);
}

Key key_of_float(double value) {
  if (std::abs(value) > exact_floats) {
    invalid("the float id ", value, " is beyond 2^53, where floats lose digits; ",
            "store ids as integers or text");
  }
  if (value != std::trunc(value)) invalid("the float id ", value, " is not a whole number");
  return static_cast<Key>(static_cast<int64_t>(value));
}

std::optional<Key> key_of_value(std::string_view text, DecimalMark mark, bool exponents) {
  if (const std::optional<Key> integer = canonical_integer(text)) return integer;
  if (equal_in_any_case(text, "true")) return 1;
  if (equal_in_any_case(text, "false")) return 0;
  const std::optional<double> value = number_of_text(text, mark);
  if (value && std::isnan(*value)) return std::nullopt;
  const bool whole = value && *value == std::trunc(*value) && std::abs(*value) < exact_floats;
  return whole && !is_code(text, exponents) ? key_of_float(*value) : hash_text(text);
}

}  // namespace embertide
