#pragma once

#include <cstdint>
#include <span>

namespace embertide {

// One column of a sample: every value, and how many each row has. Among numbers, NaN is missing,
// and infinity is a cell that holds no number.
template <typename Value>
struct Sampled {
  std::span<const Value> values;
  std::span<const int32_t> lengths;
};

}  // namespace embertide
