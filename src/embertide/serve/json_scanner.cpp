#include "embertide/serve/json_scanner.h"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

namespace embertide {
namespace {

constexpr uint64_t each_byte = 0x0101010101010101;
constexpr uint64_t sign_bit = uint64_t{1} << 63;
constexpr ptrdiff_t safe_digits = 19;  // any so many fit in 64 bits

bool is_decimal(char letter) { return letter >= '0' && letter <= '9'; }
bool is_exponent(char letter) { return letter == 'e' || letter == 'E'; }

// Each byte is a digit's value, and the lowest byte leads.
uint64_t value_of_eight(uint64_t digits) {
  digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
  return (digits * 10000 + (digits >> 32)) & 0xffffffff;
}

// The nearest double to `digits` / 10^`places`, for up to 19 places. A tenth is half of a fifth,
// and only the fifths need a division. Its quotient has at least 62 bits, of which the last notes a
// remainder, so the conversion rounds once. It is faster than from_chars.
double decimal_fraction(uint64_t digits, size_t places) {
  static constexpr auto fifths = [] {
    std::array<uint64_t, safe_digits + 1> powers = {1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 5 * powers[i - 1];
    return powers;
  }();
  const int up = std::countl_zero(digits | 1);
  const int down = std::countl_zero(fifths[places]);
  const __uint128_t dividend = __uint128_t{digits << up} << 62;
  const uint64_t divisor = fifths[places] << down;
  const auto quotient = static_cast<uint64_t>(dividend / divisor);
  const bool inexact = quotient * divisor != static_cast<uint64_t>(dividend);
  const auto exponent = static_cast<uint64_t>(1023 - 62 + down - up) - places;
  return static_cast<double>(static_cast<int64_t>(quotient | uint64_t{inexact})) *
         std::bit_cast<double>(exponent << 52);
}

void add_utf8(uint32_t point, Buffer<char>& out) {
  constexpr std::array<uint32_t, 4> marks = {0, 0xc0, 0xe0, 0xf0};
  size_t more = size_t{point >= 0x80} + size_t{point >= 0x800} + size_t{point >= 0x10000};
  out.push_back(static_cast<char>(marks[more] | point >> 6 * more));
  while (more-- > 0) out.push_back(static_cast<char>(0x80 | (point >> 6 * more & 0x3f)));
}

}  // namespace

bool JsonScanner::take_value(JsonValue& value) {
  const auto take_word = [&](std::string_view word, JsonValue::Kind kind, uint64_t bits = 0) {
    value = {bits, 0, kind};
    return take(word);
  };
  const char first = next();
  if (first == '"') return take_text(value);
  if (first <= '9') return take_number(value);
  return take_word("null", JsonValue::null) || take_word("NaN", JsonValue::nan) ||
         take_word("true", JsonValue::truth, 1) || take_word("false", JsonValue::truth);
}

bool JsonScanner::take_name(std::string_view& name) {
  JsonValue value;
  if (next() != '"' || !take_text(value)) return false;
  name = {texts_.data() + value.bits, value.size};
  texts_.resize(value.bits);
  return take(':');
}

// Appends them to `value`, which wraps round. Eight at a time, since no CPU could predict where an
// id ends.
[[gnu::always_inline]] inline uint64_t JsonScanner::take_digits(uint64_t value) {
  static_assert(std::endian::native == std::endian::little);
  static constexpr std::array<uint64_t, 8> powers = {1,      10,      100,       1000,
                                                     10'000, 100'000, 1'000'000, 10'000'000};
  for (uint64_t bytes = 0; end_ - at_ >= 8; at_ += 8) {
    std::memcpy(&bytes, at_, 8);
    bytes ^= '0' * each_byte;
    if (const uint64_t others = ((bytes + 0x76 * each_byte) | bytes) & 0x80 * each_byte) {
      const auto count = static_cast<size_t>(std::countr_zero(others)) / 8;
      at_ += count;
      return value * powers[count] + value_of_eight(bytes << 8 << (56 - 8 * count));
    }
    value = value * 100'000'000 + value_of_eight(bytes);
  }
  for (; is_decimal(peek()); ++at_) value = value * 10 + static_cast<uint64_t>(*at_ - '0');
  return value;
}

inline bool JsonScanner::take_number(JsonValue& value) {
  const char* start = at_;
  const bool minus = peek() == '-';
  const char* first = at_ += int{minus};
  uint64_t size = take_digits(0);
  if (at_ == first || (*first == '0' && at_ - first > 1)) return false;
  if (peek() == '.' || is_exponent(peek())) return take_real(start, size, value);
  if (at_ - first > safe_digits && std::from_chars(first, at_, size).ec != std::errc())
    return false;
  // Half of all hashes are negative, or else huge, so this has no branch either.
  static constexpr std::array kinds = {JsonValue::natural, JsonValue::natural, JsonValue::huge,
                                       JsonValue::negative};
  const uint64_t flip = 0 - uint64_t{minus};
  const uint64_t bits = (size ^ flip) - flip;
  value = {bits, 0, kinds[(bits >> 63) * 2 + size_t{minus}]};
  return (size & flip) <= sign_bit;
}

// The scanner has passed its `whole` part.
bool JsonScanner::take_real(const char* start, uint64_t whole, JsonValue& value) {
  const bool minus = *start == '-';
  const ptrdiff_t whole_digits = start[int{minus}] == '0' ? 0 : at_ - start - int{minus};
  const char* fraction = at_ + 1;
  if (take(".")) {
    const uint64_t digits = take_digits(whole);
    if (at_ == fraction) return false;
    if (whole_digits + (at_ - fraction) <= safe_digits && !is_exponent(peek())) {
      const double size = decimal_fraction(digits, static_cast<size_t>(at_ - fraction));
      value = {std::bit_cast<uint64_t>(size) | uint64_t{minus} << 63, 0, JsonValue::real};
      return true;
    }
  }
  double real = 0;
  const auto [end, error] = std::from_chars(start, end_, real);
  at_ = end;
  value = {std::bit_cast<uint64_t>(real), 0, JsonValue::real};
  return error == std::errc();
}

bool JsonScanner::take_text(JsonValue& value) {
  const size_t start = texts_.size();
  const auto is_plain = [](char letter) {
    return static_cast<signed char>(letter) >= ' ' && letter != '"' && letter != '\\';
  };
  ++at_;
  do {
    const char* run = at_;
    do {
      at_ = std::find_if_not(at_, end_, is_plain);
    } while (take_wide_letter());
    texts_.append({run, at_});
  } while (peek() == '\\' && take_escape());
  value = {start, static_cast<uint32_t>(texts_.size() - start), JsonValue::text};
  return take("\"");
}

// One of several bytes, if it is well formed: the shortest form, and no surrogate.
bool JsonScanner::take_wide_letter() {
  constexpr std::array<uint32_t, 5> least = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(peek());
  const int size = std::countl_one(lead);
  if (size < 2 || size > 4 || end_ - at_ < size) return false;
  uint32_t point = lead & 0x7fU >> size;
  for (int i = 1; i < size; ++i) {
    const auto byte = static_cast<uint8_t>(at_[i]);
    if (byte >> 6 != 2) return false;
    point = point << 6 | (byte & 0x3fU);
  }
  if (point < least[static_cast<size_t>(size)] || point > 0x10ffff || point >> 11 == 0x1b) {
    return false;
  }
  at_ += size;
  return true;
}

// If it fails, the scanner is still at the backslash.
bool JsonScanner::take_escape() {
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
  const char* start = at_;
  if (const size_t which = end_ - at_ > 1 ? letters.find(at_[1]) : letters.size();
      which < letters.size()) {
    texts_.push_back(meanings[which]);
    at_ += 2;
    return true;
  }
  uint32_t point = 0;
  bool good = take_code_unit(point);
  if (good && point >> 11 == 0x1b) {  // a surrogate: the high one, and then the low
    uint32_t low = 0;
    good = point >> 10 == 0x36 && take_code_unit(low) && low >> 10 == 0x37;
    point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
  }
  if (good) add_utf8(point, texts_);
  if (!good) at_ = start;
  return good;
}

bool JsonScanner::take_code_unit(uint32_t& unit) {
  if (!take("\\u") || end_ - at_ < 4) return false;
  const char* digits = std::exchange(at_, at_ + 4);
  return std::from_chars(digits, at_, unit, 16).ptr == at_;
}

}  // namespace embertide
