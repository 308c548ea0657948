#include "embertide/data/sample/scaling.h"

#include <algorithm>
#include <cmath>

#include "embertide/data/sample/tally.h"

namespace embertide {
namespace {

size_t commonest_length(std::span<const int32_t> lengths) {
  std::vector<size_t> counts(1);
  for (const int32_t length : lengths) {
    if (length == 0) continue;
    counts.resize(std::max(counts.size(), static_cast<size_t>(length)));
    ++counts[static_cast<size_t>(length) - 1];
  }
  return static_cast<size_t>(std::ranges::max_element(counts) - counts.begin()) + 1;
}

// One value of each row, as the engine has it, with NaN for what it would refuse.
void take_values(const Sampled<double>& column, size_t width, size_t place, std::span<double> out) {
  for (size_t row = 0, next = 0; row < out.size(); ++row) {
    const auto length = static_cast<size_t>(column.lengths[row]);
    const float value = length == width ? static_cast<float>(column.values[next + place]) : NAN;
    out[row] = std::isinf(value) ? NAN : value;
    next += length;
  }
}

// The median. But counts that are missing were most often never incremented.
double usual_number(std::span<const double> all) {
  if (std::ranges::none_of(all, [](double value) { return std::floor(value) < value; })) return 0;
  std::vector<double> values(all.begin(), all.end());
  std::erase_if(values, [](double value) { return std::isnan(value); });
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  if (values.size() % 2 == 1) return *middle;
  return (*std::max_element(values.begin(), middle) + *middle) / 2;
}

Moments moments_of_logs(std::span<const double> values) {
  const Groups groups(values);
  std::vector<double> logs(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t first = groups.firsts[groups.numbers[i]];
    logs[i] = first < i ? logs[first] : std::copysign(std::log1p(std::abs(values[i])), values[i]);
  }
  return Moments(logs);
}

}  // namespace

Scaling::Scaling(const Sampled<double>& column, const GivenScaling& given)
    : width(given.width ? *given.width : commonest_length(column.lengths)) {
  std::vector<double> values(column.lengths.size());
  for (size_t place = 0; place < width; ++place) {
    take_values(column, width, place, values);
    missing.push_back(given.missing ? *given.missing : usual_number(values) + 0.0);  // not -0
    for (double& value : values) {
      empty += std::isnan(value) ? 1 : 0;
      value =
          std::min(std::max(std::isnan(value) ? missing.back() : value, given.least), given.most);
    }
    Moments moments(values);
    const double skew = std::abs(moments.skewness);
    if (given.log.value_or(width == 1 && skew > 1)) {
      const Moments logged = moments_of_logs(values);
      log = given.log || skew > 1.2 * std::abs(logged.skewness);
      if (log) moments = logged;
    }
    const double spread = std::sqrt(moments.variance);
    const double size = std::abs(moments.mean);
    const bool constant = spread <= std::max(1e-6 * size, 1e-30);  // in the sample, if not later
    mean.push_back(static_cast<float>(moments.mean));
    deviation.push_back(static_cast<float>(constant ? std::max(size, 1.0) : spread));
  }
}

}  // namespace embertide
