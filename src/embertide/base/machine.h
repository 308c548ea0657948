#pragma once

#include <cstddef>

namespace embertide {

// The cores that this process may use, given its affinity mask and its control group's quota.
size_t usable_cores();

}  // namespace embertide
