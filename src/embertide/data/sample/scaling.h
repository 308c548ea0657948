#pragma once

// How a column of numbers is filled in and scaled, from a sample of it.

#include <optional>
#include <vector>

#include "embertide/data/sample/sampled.h"

namespace embertide {

// What is not given comes from the sample.
struct GivenScaling {
  std::optional<size_t> width;
  std::optional<double> missing;
  double least = 0;
  double most = 0;
  std::optional<bool> log;
};

struct Scaling {
  Scaling(const Sampled<double>& column, const GivenScaling& given);

  size_t width = 0;
  size_t empty = 0;  // the values that are missing, with those of rows of another width
  bool log = false;
  // For each of a row's values. Rounding to floats hides the last bits of the C library's
  // logarithm.
  std::vector<double> missing;
  std::vector<float> mean;
  std::vector<float> deviation;
};

}  // namespace embertide
