#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace embertide {

// Numbers the distinct values as they first appear, and writes each value's number to `groups`.
// Returns where each first appears.
std::vector<int64_t> group_equal(std::span<const uint64_t> values, std::span<int64_t> groups);

}  // namespace embertide
