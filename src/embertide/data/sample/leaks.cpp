#include "embertide/data/sample/leaks.h"

#include <algorithm>
#include <cmath>

#include "embertide/base/error.h"
#include "embertide/data/sample/tally.h"

namespace embertide {

// Of each row. Which rows are filled cannot be predicted, so nothing branches on it.
template <typename Value>
struct FirstValues {
  explicit FirstValues(const Sampled<Value>& column)
      : values(column.lengths.size()), filled(values.size()) {
    for (size_t row = 0, next = 0; next < column.values.size(); ++row) {
      values[row] = column.values[next];
      filled[row] = (column.lengths[row] > 0 ? 1 : 0) & (std::isnan(values[row]) ? 0 : 1);
      next += static_cast<size_t>(column.lengths[row]);
    }
  }

  std::vector<Value> values;
  std::vector<uint8_t> filled;
};

namespace {

// Of each class.
constexpr size_t least_rows = 20;
constexpr size_t most_judged_rows = 2000;

// The value of over a third of the filled cells, in every eighth of these rows.
template <typename Value>
std::optional<Value> usual_value(const FirstValues<Value>& cells, std::span<const uint32_t> rows) {
  std::vector<Value> some;
  for (size_t i = 0; i < rows.size(); i += 8) {
    if (cells.filled[rows[i]] != 0) some.push_back(cells.values[rows[i]]);
  }
  const Groups groups(some);
  std::vector<size_t> counts(groups.firsts.size());
  for (const uint32_t number : groups.numbers) ++counts[number];
  const auto most = std::ranges::max_element(counts);
  if (most == counts.end() || 3 * *most <= some.size()) return std::nullopt;
  return some[groups.firsts[static_cast<size_t>(most - counts.begin())]];
}

}  // namespace

LeakFinder::LeakFinder(std::span<const double> labels) : ones_(labels.size()) {
  std::array<std::vector<uint32_t>, 2> classes;
  bool varied = false;
  for (uint32_t row = 0; row < labels.size(); ++row) {
    if (!std::isfinite(labels[row])) continue;
    known_.push_back(row);
    ones_[row] = labels[row] == 1 ? 1 : 0;
    classes[ones_[row]].push_back(row);
    binary_ &= labels[row] == 0 || labels[row] == 1;
    varied |= labels[row] != labels[known_[0]];
  }
  sizes_ = count([](uint32_t) { return 1U; });
  const std::span<const std::vector<uint32_t>> groups =
      binary_ ? std::span(classes) : std::span(&known_, 1);
  if (!varied || std::min(groups.front().size(), groups.back().size()) < least_rows) return;
  for (const std::vector<uint32_t>& rows : groups) {
    for (size_t i = 0; i < rows.size(); i += rows.size() / most_judged_rows + 1) {
      judged_.push_back(rows[i]);
      judged_labels_.push_back(labels[rows[i]]);
    }
  }
}

template <typename Marked>
LeakFinder::Counts LeakFinder::count(const Marked& marked) const {
  size_t all = 0;
  size_t ones = 0;
  for (const uint32_t row : known_) {
    const size_t mark = marked(row);
    all += mark;
    ones += mark & ones_[row];
  }
  return {static_cast<double>(all - ones), static_cast<double>(ones)};
}

// The label of nearly all marked rows, if they are too many for that to be chance.
std::optional<size_t> LeakFinder::only_label(const Counts& marked) const {
  const double chosen = marked[0] + marked[1];
  for (const size_t label : {size_t{1}, size_t{0}}) {
    const double hits = marked[label];
    const double rate = sizes_[label] / static_cast<double>(known_.size());
    const bool pure = chosen >= least_rows && chosen - hits <= 0.01 * (1 - rate) * chosen;
    // Rows that are sure to have the usual label are common, and seldom a leak.
    const double wide = rate < 0.4 ? 0.05 : rate < 0.6 ? 0.5 : 0.95;
    if (pure && hits >= sizes_[label] * wide && std::pow(rate, hits) < 1e-9) return label;
  }
  return std::nullopt;
}

bool LeakFinder::predicts(const FirstValues<double>& numbers) const {
  std::vector<double> values(judged_.size());
  std::ranges::transform(judged_, values.begin(), [&](uint32_t row) {
    return numbers.filled[row] != 0 ? numbers.values[row] : -HUGE_VAL;
  });
  const std::vector<double> order = ranks(values);
  if (!binary_) return std::abs(correlation(order, ranks(judged_labels_))) > 0.999;
  // The rows of class 0 come first. The gap between the mean ranks gives the AUC, less a half.
  const auto zeros = static_cast<size_t>(std::ranges::count(judged_labels_, 0));
  const double gap =
      Moments(std::span(order).subspan(zeros)).mean - Moments(std::span(order).first(zeros)).mean;
  return std::abs(gap) / static_cast<double>(order.size()) > 0.495;
}

// Each row is scored by the other rows with its id. The empty ones count as one id.
bool LeakFinder::predicts(const FirstValues<uint64_t>& keys) const {
  std::vector<uint64_t> values(judged_.size());
  std::ranges::transform(judged_, values.begin(), [&](uint32_t row) { return keys.values[row]; });
  const Groups groups(values);
  const auto id = [&](size_t i) { return keys.filled[judged_[i]] * (groups.numbers[i] + 1); };
  std::vector<double> rows(groups.firsts.size() + 1);
  std::vector<double> sums(rows.size());
  for (size_t i = 0; i < values.size(); ++i) {
    ++rows[id(i)];
    sums[id(i)] += judged_labels_[i];
  }
  const Moments all(judged_labels_);
  double squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double label = judged_labels_[i];
    const double score = rows[id(i)] > 1 ? (sums[id(i)] - label) / (rows[id(i)] - 1) : all.mean;
    squares += (score - label) * (score - label);
  }
  return squares / static_cast<double>(values.size()) < 0.02 * all.variance;
}

template <typename Value>
std::optional<std::string> LeakFinder::leak_in(const Sampled<Value>& column) const {
  if (column.lengths.size() != ones_.size())
    invalid("a sample of ", column.lengths.size(), " rows has ", ones_.size(), " labels");
  if (judged_.empty() || column.values.empty()) return std::nullopt;
  const bool single = std::ranges::max(column.lengths) == 1;
  const FirstValues cells(column);
  std::vector<std::pair<const char*, Counts>> marks;
  if (binary_) {
    const Counts filled = count([&](uint32_t row) { return cells.filled[row]; });
    marks = {{"filled", filled}, {"empty", {sizes_[0] - filled[0], sizes_[1] - filled[1]}}};
    if (const std::optional<Value> usual = single ? usual_value(cells, known_) : std::nullopt) {
      marks.emplace_back("other than its usual value", count([&](uint32_t row) {
                           return cells.filled[row] & (cells.values[row] != *usual ? 1U : 0U);
                         }));
    }
  }
  for (const auto& [what, marked] : marks) {
    if (const std::optional<size_t> label = only_label(marked))
      return cat("it is ", what, " only where the label is ", *label);
  }
  if (single && predicts(cells)) return "it predicts the label almost perfectly by itself";
  return std::nullopt;
}

template std::optional<std::string> LeakFinder::leak_in(const Sampled<double>&) const;
template std::optional<std::string> LeakFinder::leak_in(const Sampled<uint64_t>&) const;

}  // namespace embertide
