#pragma once

// What single values mean. Stored tables depend on the two key functions, so they can never change.

#include <optional>
#include <string_view>

#include "embertide/base/hash.h"

namespace embertide {

// A canonical decimal from -2^63 to 2^64 - 1 is that integer, in two's complement. Canonical means
// no spaces, no plus sign, no leading zeros and not "-0". Any other text is its XXH3 hash.
Key key_of_text(std::string_view text);

// A whole number of magnitude at most 2^53 is that integer. Anything else throws.
Key key_of_float(double value);

// NaN for the usual spellings of a missing value, and nothing for text that is no finite number.
std::optional<double> number_of_text(std::string_view text);

// A number, or "true" or "false" in any case.
std::optional<double> label_of_text(std::string_view text);

std::string_view trimmed(std::string_view text);

}  // namespace embertide
