#pragma once

// Finds columns that give a label away, such as one that is filled in only after a click.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "embertide/data/sample/sampled.h"

namespace embertide {

template <typename Value>
struct FirstValues;

class LeakFinder {
 public:
  // A label for each row of the sample, or NaN.
  explicit LeakFinder(std::span<const double> labels);

  // How a column of numbers, or of keys, gives the label away, if it does. Threads may ask at once.
  template <typename Value>
  std::optional<std::string> leak_in(const Sampled<Value>& column) const;

 private:
  // Rows of each class.
  using Counts = std::array<double, 2>;

  template <typename Marked>
  Counts count(const Marked& marked) const;
  std::optional<size_t> only_label(const Counts& marked) const;
  bool predicts(const FirstValues<double>& numbers) const;
  bool predicts(const FirstValues<uint64_t>& keys) const;

  std::vector<uint8_t> ones_;    // whether each row's label is 1
  std::vector<uint32_t> known_;  // the rows that have a label
  bool binary_ = true;
  Counts sizes_ = {};
  // The rows by which a column's predictions are judged. None if the labels can show nothing.
  std::vector<uint32_t> judged_;
  std::vector<double> judged_labels_;
};

}  // namespace embertide
