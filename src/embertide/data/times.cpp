#include "embertide/data/times.h"

#include <chrono>
#include <cmath>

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

int64_t Moment::hour() const { return floor_mod(seconds, day_seconds) / 3600; }

int64_t Moment::weekday() const {
  constexpr int64_t thursday = 3;  // the first day of 1970
  return floor_mod(floor_div(seconds, day_seconds) + thursday, 7);
}

}  // namespace embertide
