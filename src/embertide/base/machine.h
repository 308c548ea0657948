#pragma once

#include <cstddef>

namespace embertide {

// The cores that this process may use, given its affinity mask and its control group's quota.
size_t usable_cores();

// The memory that this process could hold, with what it holds now, given what the machine has
// available and the limits of its control groups.
size_t usable_memory();

size_t resident_memory();

}  // namespace embertide
