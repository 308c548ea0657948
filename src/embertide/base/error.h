#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace embertide {

enum class ErrorKind : uint8_t {
  invalid,      // the caller's arguments or data
  over_budget,  // invalid, but the same call works with more memory
  not_found,    // a path that does not exist
  io,           // the operating system refused
  damaged,      // stored bytes fail their checks
};

// The one exception that the engine throws on purpose. Its message is fit to show to a user.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// The shortest text that reads back as `value`.
std::string number_text(double value);
std::string number_text(float value);

// Users' text for a message: quoted, cut short, with control characters escaped.
std::string in_quotes(std::string_view text);

// Such as "a model" or "an export".
std::string a_or_an(std::string_view noun);

// 16 digits.
std::string hex_text(uint64_t value);

// Such as "1200MB". Rounded up, so that it can be given as a budget.
std::string size_text(uint64_t bytes);

// One line on stderr, about something that is not an error.
void warn(const std::string& message);

// Joins strings and numbers.
template <typename... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else if constexpr (std::is_floating_point_v<Part>) {
      text += number_text(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, cat(parts...));
}

template <typename... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
  fail(ErrorKind::invalid, parts...);
}

}  // namespace embertide
