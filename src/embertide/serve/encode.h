#pragma once

#include <span>
#include <string>

#include "embertide/base/json.h"
#include "embertide/compute/row_coding.h"

namespace embertide {

inline RowCoding parse_coding(const Json& name) {
  return static_cast<RowCoding>(name.choice({"fp32", "fp16", "int8"}));
}

// Writes coded_bytes() bytes. Returns false if the coding cannot hold one of the values.
bool encode_row(RowCoding coding, std::span<const float> values, std::byte* out);

}  // namespace embertide
