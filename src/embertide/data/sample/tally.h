#pragma once

// Distinct values and moments. Few values are sorted, since those of a column mostly repeat.

#include <cstdint>
#include <span>
#include <vector>

namespace embertide {

// Values with the same bits, numbered as they first appear.
struct Groups {
  explicit Groups(std::span<const uint64_t> values);
  explicit Groups(std::span<const double> values);

  std::vector<uint32_t> numbers;  // of each value
  std::vector<uint32_t> firsts;   // where each number first appears
};

// Of values without NaN.
struct ValueCounts {
  explicit ValueCounts(std::span<const double> values);

  std::vector<double> distinct;  // in order
  std::vector<double> counts;
  std::vector<uint32_t> places;  // each value's, among the distinct ones
};

// Equal values share the middle of their ranks.
std::vector<double> ranks(std::span<const double> values);

struct Moments {
  explicit Moments(std::span<const double> values);

  double mean = 0;
  double variance = 0;
  double skewness = 0;
};

// Pearson's, or NaN if either side is constant.
double correlation(std::span<const double> a, std::span<const double> b);

}  // namespace embertide
