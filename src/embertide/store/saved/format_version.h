#pragma once

#include <cstdint>

#include "embertide/base/json.h"

namespace embertide {

// The newest that this release reads.
inline constexpr uint64_t format_version = 2;

// The oldest version whose readers understand all of this manifest's content. They pass over a
// member that they do not know, so only the version keeps them from misreading it.
uint64_t version_needed(const Json& content);

}  // namespace embertide
