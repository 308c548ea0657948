#include "embertide/data/sample/number_roles.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "embertide/base/error.h"
#include "embertide/data/sample/tally.h"

namespace embertide {
namespace {

// With fewer values than this, each can be learned well as an id.
constexpr double many_values = 200;

double size_of(const auto& values) { return static_cast<double>(values.size()); }

bool are_whole(std::span<const double> values) {
  return std::ranges::all_of(values,
                             [](double x) { return std::isfinite(x) && x == std::floor(x); });
}

// The values that have a label, by their places in a tally.
struct Labelled {
  std::vector<double> places;
  std::vector<double> labels;
};

// Whether the label's rate jumps about between neighbouring values. Ids that were numbered by
// frequency fall off like counts, but their effects are not smooth.
bool label_jumps(const Labelled& rows, size_t distinct) {
  struct Value {
    double rows = 0;
    double sum = 0;
    double rate() const { return sum / rows; }
  };
  std::vector<Value> common(distinct);
  for (size_t i = 0; i < rows.places.size(); ++i) {
    Value& value = common[static_cast<size_t>(rows.places[i])];
    value = {value.rows + 1, value.sum + rows.labels[i]};
  }
  std::erase_if(common, [](const Value& value) { return value.rows < 20; });
  const double variance = Moments(rows.labels).variance;
  if (common.size() < 8 || variance == 0) return false;
  double jumps = 0;
  for (size_t i = 1; i + 1 < common.size(); ++i) {
    const Value &before = common[i - 1], &own = common[i], &after = common[i + 1];
    const double bend = own.rate() - (before.rate() + after.rate()) / 2;
    const double noise = variance * (1 / own.rows + (1 / before.rows + 1 / after.rows) / 4);
    jumps += bend * bend > 4 * noise ? 1 : 0;
  }
  // Under a smooth curve a squared bend exceeds 4 times its noise once in 22.
  const double usual = (size_of(common) - 2) / 22;
  return jumps > usual + 5 * std::sqrt(usual) + 1;
}

bool label_follows(const Labelled& rows) {
  return std::abs(correlation(ranks(rows.places), rows.labels)) >
         std::max(0.1, 8 / std::sqrt(size_of(rows.labels)));
}

// Whether values get rarer as they grow, by Spearman's correlation.
bool fall_off(std::span<const double> counts) {
  const auto [least, most] = std::ranges::minmax(counts);
  if (least == most || (most < 3 * least && least > 1)) return false;
  std::vector<double> order(counts.size());
  std::iota(order.begin(), order.end(), 0.0);
  return correlation(order, ranks(counts)) < -std::clamp(2 / std::sqrt(size_of(counts)), 0.2, 0.9);
}

// `labels` has one for each value, or none.
bool are_counts(const ValueCounts& tally, std::span<const double> labels) {
  const std::vector<double>& distinct = tally.distinct;
  if (distinct.size() < 3 || std::max(-distinct.front(), distinct.back()) >= 0x1p31) return false;
  // A few values with gaps are codes.
  if (distinct.size() < 10 && distinct[2] - distinct[0] > 2) return false;
  Labelled rows;
  rows.places.reserve(labels.size());
  rows.labels.reserve(labels.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    if (!std::isfinite(labels[i])) continue;
    rows.places.push_back(tally.places[i]);
    rows.labels.push_back(labels[i]);
  }
  if (label_jumps(rows, distinct.size())) return false;
  if (fall_off(tally.counts)) return true;
  // Amounts, such as prices in cents, seldom repeat. They have a long tail, or move the label.
  return size_of(distinct) >= std::max(many_values, size_of(tally.places) / 10) &&
         (Moments(distinct).skewness > 1 || label_follows(rows));
}

// Whether counts could as well be ids, numbered by first appearance or by frequency. Those get
// rarer as they grow too. But a count's values thin out until a few lie far apart, while codes run
// up to the last one and stop.
bool may_be_codes(const ValueCounts& tally) {
  const double rows = size_of(tally.places);
  const double least = tally.distinct.front();
  const double span = tally.distinct.back() - least + 1;
  double repeated = 0;
  double sum = 0;
  for (size_t i = 0; i < tally.counts.size(); ++i) {
    repeated += tally.counts[i] >= 3 ? tally.counts[i] : 0;
    sum += (tally.distinct[i] - least) * tally.counts[i];
  }
  if (least < -1 || repeated < rows / 10) return false;
  const auto beyond = [&](double share) {
    return std::ranges::count_if(tally.distinct,
                                 [&](double value) { return value - least > share * span; });
  };
  if (size_of(tally.distinct) >= span * (span < 64 ? 0.6 : 0.9) || beyond(0.8) >= 25) return true;
  // A sample of much more data has few of the rare codes, but has them all along the range.
  const auto commonest = std::ranges::max_element(tally.counts);
  const double usual = tally.distinct[static_cast<size_t>(commonest - tally.counts.begin())];
  const bool long_tail = span > 1.3 * std::log(rows) * (sum / rows);
  return long_tail && usual - least < 100 && *commonest > rows / 500 && beyond(0.5) >= 5;
}

}  // namespace

NumberSurvey::NumberSurvey(const Sampled<double>& column) {
  for (const double value : column.values) {
    numbers += std::isfinite(value) ? 1 : 0;
    others += std::isinf(value) ? 1 : 0;
    // Every double from 2^52 on is whole.
    fractions |= std::abs(value) < 0x1p52 && value != static_cast<double>(int64_t(value));
  }
  for (int32_t usual = 0; const int32_t length : column.lengths) {
    usual = usual != 0 ? usual : length;
    lists |= length > 1;
    even &= length == 0 || length == usual;
  }
}

WholeNumbers judge_whole_numbers(const Sampled<double>& column, std::span<const double> labels) {
  if (!labels.empty() && labels.size() != column.lengths.size())
    invalid("a sample of ", column.lengths.size(), " rows has ", labels.size(), " labels");
  std::vector<double> values;
  std::vector<double> own_labels;
  values.reserve(column.values.size());
  own_labels.reserve(labels.size());
  for (size_t row = 0, next = 0; row < column.lengths.size(); ++row) {
    const auto length = static_cast<size_t>(column.lengths[row]);
    if (length > 0 && std::isfinite(column.values[next])) {
      values.push_back(column.values[next]);
      if (!labels.empty()) own_labels.push_back(labels[row]);
    }
    next += length;
  }
  const ValueCounts tally(values);
  if (!are_counts(tally, own_labels)) return WholeNumbers::ids;
  if (tally.distinct.size() == column.values.size() && are_row_numbers(values))
    return WholeNumbers::row_numbers;
  return may_be_codes(tally) ? WholeNumbers::counts_or_codes : WholeNumbers::counts;
}

bool are_row_numbers(std::span<const double> values) {
  if (values.size() < rows_to_be_unique || !are_whole(values)) return false;
  const auto [least, most] = std::ranges::minmax(values);
  return most - least < 2 * size_of(values) && Groups(values).firsts.size() == values.size();
}

bool are_an_index(std::span<const double> values) {
  size_t steps = 0;
  for (size_t i = 1; i < values.size(); ++i) steps += values[i] == values[i - 1] + 1 ? 1 : 0;
  return are_whole(values) && (2 * steps + 1 > values.size() || seldom_repeat(values));
}

bool seldom_repeat(std::span<const double> values) {
  return 4 * Groups(values).firsts.size() > values.size();
}

}  // namespace embertide
