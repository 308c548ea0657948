#pragma once

// From ids to keys. Stored tables depend on these functions, so their results can never change.

#include <optional>
#include <string_view>

#include "embertide/base/hash.h"
#include "embertide/data/numerals.h"

namespace embertide {

// A canonical decimal from -2^63 to 2^64 - 1 is that integer, in two's complement. Canonical means
// no spaces, no plus sign, no leading zeros and not "-0". Any other text is its XXH3 hash.
Key key_of_text(std::string_view text);

// A whole number of magnitude at most 2^53 is that integer. Anything else throws.
Key key_of_float(double value);

// For text in a column of whole numbers or truth values, which is read by its value: "123.0" is
// 123, "true" is 1, and "NA" is no id. With `exponents`, 1e+05 and 1.0E5 are 100000, though
// 1e5 stays a code. Other text has its usual key.
std::optional<Key> key_of_value(std::string_view text, DecimalMark mark, bool exponents = false);

// The key of two keys together, in this order.
constexpr Key crossed_key(Key first, Key second) { return substream(first, second); }

constexpr Key hashed_key(Key key, uint64_t size) { return mix64(key) % size; }

}  // namespace embertide
