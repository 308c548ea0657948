#pragma once

#include <string>

#include "embertide/base/json.h"

namespace embertide {

// How one column writes its values. Each default is how a schema without that setting is read.
struct Notation {
  bool printed = false;     // text that holds a list is a PrintedList
  bool exponents = false;   // an id that is read by value may be written as 1e+05
  std::string time_format;  // for Moment::of_format

  // From a feature's entry in a schema.
  static Notation of(const Json& settings) {
    return {.printed = settings.get("printed", false).boolean(),
            .exponents = settings.get("exponents", false).boolean(),
            .time_format = settings.get("format", "").text()};
  }
};

inline const Notation plain_notation;

}  // namespace embertide
