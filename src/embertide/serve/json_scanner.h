#pragma once

#include <cstdint>
#include <string_view>

#include "embertide/base/buffer.h"

namespace embertide {

// A single value of JSON. True and false are the truths 1 and 0.
struct JsonValue {
  // Each is a bit, so that a column can note the kinds that it holds.
  enum Kind : uint8_t {
    null = 1,
    nan = 2,
    truth = 4,
    natural = 8,    // below 2^63
    negative = 16,  // from -2^63
    huge = 32,      // below 2^64
    real = 64,
    text = 128,
  };

  uint64_t bits = 0;  // an integer's, a double's, or where a text starts
  uint32_t size = 0;  // of a text
  Kind kind = null;
};

// Takes the tokens of JSON, and Python's NaN, from UTF-8 of under 4 GiB. A call that returns false
// has met something else, or a value that has no JsonValue.
class JsonScanner {
 public:
  // Texts are added to `texts`, without their escapes.
  JsonScanner(std::string_view json, Buffer<char>& texts)
      : at_(json.data()), end_(at_ + json.size()), texts_(texts) {}

  // After any white space. It is 0 at the end.
  char next() {
    while (at_ != end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
    return peek();
  }
  bool take(char sign) {
    if (next() != sign) return false;
    ++at_;
    return true;
  }
  // Just these bytes, with no white space before them.
  bool take(std::string_view bytes) {
    if (!std::string_view(at_, end_).starts_with(bytes)) return false;
    at_ += bytes.size();
    return true;
  }
  bool take_value(JsonValue& value);
  // A member's name and its colon. `name` lasts until the next text is taken.
  bool take_name(std::string_view& name);

  bool finished() { return next() == 0 && at_ == end_; }
  const char* place() const { return at_; }

 private:
  char peek() const { return at_ != end_ ? *at_ : '\0'; }
  uint64_t take_digits(uint64_t value);
  bool take_number(JsonValue& value);
  bool take_real(const char* start, uint64_t whole, JsonValue& value);
  bool take_text(JsonValue& value);
  bool take_wide_letter();
  bool take_escape();
  bool take_code_unit(uint32_t& unit);

  const char* at_;
  const char* end_;
  Buffer<char>& texts_;
};

}  // namespace embertide
