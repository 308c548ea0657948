#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace embertide {

// Seconds since 1970 began, in UTC. A time without a zone is taken as it stands.
struct Moment {
  int64_t seconds = 0;

  static Moment of_ticks(int64_t ticks, int64_t ticks_a_second);
  // A count of seconds, milliseconds, microseconds or nanoseconds: the first that is before the
  // year 5138.
  static std::optional<Moment> of_number(double count);
  // ISO 8601: 2024-03-01 or 2024/03/01, then perhaps 09:30, seconds, a fraction and a zone.
  static std::optional<Moment> of_text(std::string_view text);
  // By strptime's %Y %y %m %d %H %I %M %S %f %p %b %B %a %A %z and %%, in English. %X is a time of
  // day in any usual form, with its zone, and may be missing at the end. %Z is a zone's name, which
  // is passed over. A space stands for any spaces and commas.
  static std::optional<Moment> of_format(std::string_view text, std::string_view format);

  int64_t hour() const;
  int64_t weekday() const;  // Monday is 0
};

}  // namespace embertide
