#include "embertide/data/sample/tally.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "embertide/base/error.h"
#include "embertide/base/hash.h"

namespace embertide {
namespace {

template <typename Value>
void number_groups(std::span<const Value> values, Groups& groups) {
  if (values.size() >= UINT32_MAX) invalid("cannot group ", values.size(), " values");
  const auto bits = [&](uint32_t place) { return std::bit_cast<uint64_t>(values[place]); };
  std::vector<uint32_t> seen(std::bit_ceil(2 * values.size()));  // each a first place, plus 1
  groups.numbers.resize(values.size());
  for (uint32_t i = 0; i < values.size(); ++i) {
    size_t at = mix64(bits(i)) & (seen.size() - 1);
    while (seen[at] != 0 && bits(seen[at] - 1) != bits(i)) at = (at + 1) & (seen.size() - 1);
    if (seen[at] == 0) {
      seen[at] = i + 1;
      groups.numbers[i] = static_cast<uint32_t>(groups.firsts.size());
      groups.firsts.push_back(i);
    }
    groups.numbers[i] = groups.numbers[seen[at] - 1];
  }
}

}  // namespace

Groups::Groups(std::span<const uint64_t> values) { number_groups(values, *this); }
Groups::Groups(std::span<const double> values) { number_groups(values, *this); }

ValueCounts::ValueCounts(std::span<const double> values) {
  Groups groups(values);
  std::vector<std::pair<double, uint32_t>> sorted;
  sorted.reserve(groups.firsts.size());
  for (const uint32_t first : groups.firsts)
    sorted.emplace_back(values[first], groups.numbers[first]);
  std::ranges::sort(sorted, {}, &std::pair<double, uint32_t>::first);
  std::vector<uint32_t> place_of(sorted.size());
  for (const auto& [value, number] : sorted) {
    if (distinct.empty() || distinct.back() != value) distinct.push_back(value + 0.0);  // not -0
    place_of[number] = static_cast<uint32_t>(distinct.size() - 1);
  }
  places = std::move(groups.numbers);
  counts.resize(distinct.size());
  for (uint32_t& place : places) ++counts[place = place_of[place]];
}

std::vector<double> ranks(std::span<const double> values) {
  const ValueCounts tally(values);
  std::vector<double> ends(tally.counts.size());
  std::partial_sum(tally.counts.begin(), tally.counts.end(), ends.begin());
  std::vector<double> found(values.size());
  std::ranges::transform(tally.places, found.begin(),
                         [&](uint32_t place) { return ends[place] - tally.counts[place] / 2; });
  return found;
}

// The sum is of the differences from one value, so a constant's mean is exact.
Moments::Moments(std::span<const double> values) {
  if (values.empty()) return;
  const auto count = static_cast<double>(values.size());
  for (const double value : values) mean += value - values[0];
  mean = values[0] + mean / count;
  for (const double value : values) {
    const double gap = value - mean;
    variance += gap * gap;
    skewness += gap * gap * gap;
  }
  variance /= count;
  skewness = variance > 0 ? skewness / count / variance / std::sqrt(variance) : 0;
}

double correlation(std::span<const double> a, std::span<const double> b) {
  const Moments of_a(a);
  const Moments of_b(b);
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - of_a.mean) * (b[i] - of_b.mean);
  return sum / static_cast<double>(a.size()) / std::sqrt(of_a.variance * of_b.variance);
}

}  // namespace embertide
