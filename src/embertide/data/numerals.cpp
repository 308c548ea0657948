#include "embertide/data/numerals.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

namespace embertide {
namespace {

constexpr size_t longest_typed_number = 100;
constexpr std::string_view no_break_space = "\u00a0";

std::optional<double> plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole_text = error == std::errc() && end == text.data() + text.size();
  return whole_text && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

// Any but that of an exponent. It has no early exit, whose place in a hex id no CPU could predict.
bool has_letter(std::string_view text) {
  int found = 0;
  for (const char each : text.substr(0, longest_typed_number)) {
    const auto letter = static_cast<uint8_t>((each | 0x20) - 'a');
    found |= int{letter < 26} & int{letter != 'e' - 'a'};
  }
  return found != 0;
}

bool is_missing(std::string_view text) {
  if (text.size() > 4) return false;
  constexpr std::array<std::string_view, 11> spellings = {
      "", "?", "-", "na", "n/a", "nan", "null", "none", "\\n", "#n/a", "<na>"};
  return std::ranges::any_of(
      spellings, [text](std::string_view each) { return equal_in_any_case(text, each); });
}

// Every currency sign becomes '$', and every kind of gap a space.
std::string in_ascii(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, char>, 10> signs = {{{"\u2212", '-'},
                                                                        {"\u2013", '-'},
                                                                        {no_break_space, ' '},
                                                                        {"\u202f", ' '},
                                                                        {"\u2009", ' '},
                                                                        {"\u2019", ' '},
                                                                        {"'", ' '},
                                                                        {"\u20ac", '$'},
                                                                        {"\u00a3", '$'},
                                                                        {"\u00a5", '$'}}};
  std::string ascii;
  while (!text.empty()) {
    const auto* sign =
        std::ranges::find_if(signs, [&](const auto& each) { return text.starts_with(each.first); });
    size_t used = 1;
    if (sign != signs.end()) {
      ascii += sign->second;
      used = sign->first.size();
    } else if (text.size() >= 3 && text.starts_with("\xef\xbc")) {  // full-width forms
      ascii += static_cast<char>(static_cast<unsigned char>(text[2]) - 0x60);
      used = 3;
    } else {
      ascii += text.front();
    }
    text.remove_prefix(used);
  }
  return ascii;
}

bool take_first(std::string_view& text, char sign) {
  if (!text.starts_with(sign)) return false;
  text = trimmed(text.substr(1));
  return true;
}

bool take_last(std::string_view& text, char sign) {
  if (!text.ends_with(sign)) return false;
  text = trimmed(text.substr(0, text.size() - 1));
  return true;
}

// Digits, perhaps in groups of three, then perhaps `mark`, a fraction and an exponent.
std::optional<double> magnitude(std::string_view text, char mark) {
  const std::string_view whole =
      text.substr(0, std::min(text.find(mark), text.find_first_of("eE")));
  std::string plain(text.substr(whole.size()));
  if (plain.starts_with(mark)) plain.front() = '.';
  const size_t first_gap = whole.find_first_of(mark == '.' ? ", " : ". ");
  const bool grouped = first_gap != std::string_view::npos;
  if (grouped && (first_gap == 0 || first_gap > 3 || whole.front() == '0' ||
                  (whole.size() - first_gap) % 4 != 0)) {
    return std::nullopt;
  }
  std::string digits;
  for (size_t i = 0; i < whole.size(); ++i) {
    const bool gap = grouped && i % 4 == first_gap;
    if (gap ? whole[i] != whole[first_gap] : whole[i] < '0' || whole[i] > '9') return std::nullopt;
    if (!gap) digits += whole[i];
  }
  return plain_number(digits + plain);
}

std::optional<double> magnitude(std::string_view text, DecimalMark mark) {
  if (mark != DecimalMark::unknown) return magnitude(text, mark == DecimalMark::point ? '.' : ',');
  const std::optional<double> with_point = magnitude(text, '.');
  if (text.find(',') == std::string_view::npos) return with_point;
  const std::optional<double> with_comma = magnitude(text, ',');
  if (with_point && with_comma) return std::nullopt;
  return with_point ? with_point : with_comma;
}

std::optional<double> typed_number(std::string_view given, DecimalMark mark) {
  if (given.size() > longest_typed_number) return std::nullopt;
  const std::string ascii = in_ascii(given);
  std::string_view text = trimmed(ascii);
  const bool bracketed = text.starts_with('(') && take_last(text, ')') && take_first(text, '(');
  const bool currency = take_first(text, '$') || take_last(text, '$');
  const bool percent = !currency && take_last(text, '%');
  const bool negative = bracketed || take_first(text, '-') || take_last(text, '-');
  if (!negative) take_first(text, '+');
  if (!currency && !percent) take_first(text, '$');
  const std::optional<double> value = magnitude(text, mark);
  if (!value) return std::nullopt;
  return (negative ? -*value : *value) / (percent ? 100 : 1);
}

}  // namespace

std::optional<double> number_of_text(std::string_view text, DecimalMark mark) {
  if (!has_plain_ends(text)) text = trimmed(text);
  const bool lettered = has_letter(text);
  if (!lettered && (mark != DecimalMark::comma || text.find('.') == std::string_view::npos)) {
    if (const std::optional<double> value = plain_number(text)) return value;
  }
  if (is_missing(text)) return std::numeric_limits<double>::quiet_NaN();
  return lettered ? std::nullopt : typed_number(text, mark);
}

std::string_view trimmed(std::string_view text) {
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!text.empty() && (blank(text.front()) || text.starts_with(no_break_space))) {
    text.remove_prefix(blank(text.front()) ? 1 : no_break_space.size());
  }
  while (!text.empty() && (blank(text.back()) || text.ends_with(no_break_space))) {
    text.remove_suffix(blank(text.back()) ? 1 : no_break_space.size());
  }
  return text;
}

bool equal_in_any_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](char x, char y) { return lower_case(x) == lower_case(y); });
}

}  // namespace embertide
