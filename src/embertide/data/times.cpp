#include "embertide/data/times.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <span>

#include "embertide/data/numerals.h"

namespace embertide {
namespace {

constexpr int64_t day_seconds = 86400;

int64_t floor_div(int64_t value, int64_t unit) { return value / unit - (value % unit < 0 ? 1 : 0); }
int64_t floor_mod(int64_t value, int64_t unit) { return (value % unit + unit) % unit; }

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool take(std::string_view any_of) {
    const bool found = !text_.empty() && any_of.find(text_.front()) != std::string_view::npos;
    if (found) text_.remove_prefix(1);
    return found;
  }
  void expect(std::string_view any_of) { failed_ |= !take(any_of); }
  bool take_word(std::string_view word) {
    const bool found = text_.starts_with(word);
    if (found) text_.remove_prefix(word.size());
    return found;
  }

  bool take_in_any_case(std::string_view word) {
    const bool found = equal_in_any_case(text_.substr(0, word.size()), word);
    if (found) text_.remove_prefix(word.size());
    return found;
  }
  void skip(std::string_view any_of) {
    text_.remove_prefix(std::min(text_.find_first_not_of(any_of), text_.size()));
  }

  // The place of the name that comes next, whole or cut to three letters or more.
  unsigned name(std::span<const std::string_view> names) {
    for (unsigned place = 0; place < names.size(); ++place) {
      for (size_t size = names[place].size(); size >= 3; --size) {
        if (take_in_any_case(names[place].substr(0, size))) return place;
      }
    }
    fail();
    return 0;
  }

  unsigned number(size_t least_digits, size_t most_digits, unsigned most) {
    unsigned value = 0;
    size_t digits = 0;
    for (; digits < most_digits && !text_.empty(); ++digits) {
      const char digit = text_.front();
      if (!take("0123456789")) break;
      value = value * 10 + static_cast<unsigned>(digit - '0');
    }
    failed_ |= digits < least_digits || value > most;
    return value;
  }

  void fail() { failed_ = true; }
  bool at_end() const { return text_.empty(); }
  bool read_whole() const { return at_end() && !failed_; }

 private:
  std::string_view text_;
  bool failed_ = false;
};

int64_t zone_seconds(Scanner& in) {
  in.take(" ");
  if (in.at_end() || in.take("Zz") || in.take_word("UTC")) return 0;
  const int64_t sign = in.take("-") ? -1 : 1;
  if (sign > 0) in.expect("+");
  const int64_t hours = in.number(2, 2, 23);
  in.take(":");
  return sign * (hours * 3600 + in.number(0, 2, 59) * 60);
}

int64_t clock_seconds(Scanner& in) {
  int64_t seconds = in.number(1, 2, 23) * 3600;
  in.expect(":");
  seconds += in.number(2, 2, 59) * 60;
  if (in.take(":")) seconds += in.number(2, 2, 60);
  if (in.take(".,")) in.number(1, 9, UINT32_MAX);
  return seconds - zone_seconds(in);
}

constexpr std::array<std::string_view, 12> month_names = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> weekday_names = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

// Reads a time one directive after another.
class FormatScanner {
 public:
  explicit FormatScanner(std::string_view text) : in_(text) {}

  std::optional<Moment> read(std::string_view format) {
    for (size_t i = 0; i < format.size(); ++i) {
      if (in_.at_end() && format.substr(i + 1) == "%X" && i > 0) break;
      if (format[i] == ' ') {
        gap();
      } else if (format[i] == '%' && i + 1 < format.size()) {
        directive(format[++i]);
      } else {
        in_.expect(format.substr(i, 1));
      }
    }
    const std::chrono::year_month_day date(std::chrono::year(static_cast<int>(year_)),
                                           std::chrono::month(month_), std::chrono::day(day_));
    if (!in_.read_whole() || !date.ok()) return std::nullopt;
    const int64_t hour = afternoon_ ? hour_ % 12 + (*afternoon_ ? 12 : 0) : hour_;
    return Moment{std::chrono::sys_days(date).time_since_epoch().count() * day_seconds +
                  hour * 3600 + minute_ * 60 + second_ - zone_};
  }

 private:
  void directive(char letter) {
    switch (letter) {
        // clang-format off
      case 'Y': year_ = in_.number(4, 4, 9999); break;
      case 'y': year_ = (in_.number(2, 2, 99) + 31) % 100 + 1969; break;
      case 'm': month_ = in_.number(1, 2, 12); break;
      case 'b': case 'B': month_ = in_.name(month_names) + 1; break;
      case 'd': day(); break;
      case 'a': case 'A': in_.name(weekday_names); break;
      case 'H': hour_ = in_.number(1, 2, 23); break;
      case 'I': hour_ = in_.number(1, 2, 12); break;
      case 'M': minute_ = in_.number(1, 2, 59); break;
      case 'S': second_ = in_.number(1, 2, 60); break;
      case 'f': in_.number(1, 9, UINT32_MAX); break;
      case 'p': if (!take_half()) in_.fail(); break;
      case 'z': if (!take_zone()) in_.fail(); break;
      case 'Z': in_.skip("ABCDEFGHIJKLMNOPQRSTUVWXYZ"); break;
      case 'X': clock(); break;
      case '%': in_.expect("%"); break;
      default: in_.fail();
        // clang-format on
    }
  }

  // Some locales put a narrow no-break space before AM.
  void gap() {
    in_.skip(" ,");
    if (!in_.take_word("\u202f")) in_.take_word("\u00a0");
  }

  void day() {
    day_ = in_.number(1, 2, 31);
    for (const std::string_view ending : {"st", "nd", "rd", "th"}) in_.take_word(ending);
  }

  void clock() {
    hour_ = in_.number(1, 2, 23);
    in_.expect(":.");
    minute_ = in_.number(2, 2, 59);
    if (in_.take(":.")) second_ = in_.number(2, 2, 60);
    if (Scanner ahead = in_; ahead.take(".,:") && ahead.take("0123456789")) {
      in_ = ahead;
      in_.skip("0123456789");
    }
    gap();
    if (take_half()) gap();
    take_zone();
  }

  bool take_half() {
    const bool morning = in_.take_in_any_case("am") || in_.take_in_any_case("a.m.");
    if (!morning && !in_.take_in_any_case("pm") && !in_.take_in_any_case("p.m.")) return false;
    afternoon_ = !morning;
    return true;
  }

  bool take_zone() {
    const bool named = in_.take("Zz") || in_.take_word("UTC") || in_.take_word("GMT");
    const bool west = in_.take("-");
    if (!west && !in_.take("+")) return named;
    const int64_t hours = in_.number(1, 2, 23);
    in_.take(":");
    zone_ = (west ? -1 : 1) * (hours * 3600 + in_.number(0, 2, 59) * 60);
    return true;
  }

  Scanner in_;
  unsigned year_ = 1970;
  unsigned month_ = 1;
  unsigned day_ = 1;
  unsigned hour_ = 0;
  unsigned minute_ = 0;
  unsigned second_ = 0;
  std::optional<bool> afternoon_;
  int64_t zone_ = 0;
};

}  // namespace

Moment Moment::of_ticks(int64_t ticks, int64_t ticks_a_second) {
  return {floor_div(ticks, ticks_a_second)};
}

std::optional<Moment> Moment::of_number(double count) {
  for (const double unit : {1.0, 1e3, 1e6, 1e9}) {
    if (std::abs(count) < 1e11 * unit)
      return Moment{static_cast<int64_t>(std::floor(count / unit))};
  }
  return std::nullopt;
}

std::optional<Moment> Moment::of_text(std::string_view text) {
  Scanner in(trimmed(text));
  const std::chrono::year year(static_cast<int>(in.number(4, 4, 9999)));
  in.expect("-/");
  const std::chrono::month month(in.number(1, 2, 12));
  in.expect("-/");
  const std::chrono::year_month_day date(year, month, std::chrono::day(in.number(1, 2, 31)));
  const int64_t clock = in.take("T ") ? clock_seconds(in) : 0;
  if (!in.read_whole() || !date.ok()) return std::nullopt;
  return Moment{std::chrono::sys_days(date).time_since_epoch().count() * day_seconds + clock};
}

std::optional<Moment> Moment::of_format(std::string_view text, std::string_view format) {
  return FormatScanner(trimmed(text)).read(format);
}

int64_t Moment::hour() const { return floor_mod(seconds, day_seconds) / 3600; }

int64_t Moment::weekday() const {
  constexpr int64_t thursday = 3;  // the first day of 1970
  return floor_mod(floor_div(seconds, day_seconds) + thursday, 7);
}

}  // namespace embertide
