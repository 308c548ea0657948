#include "embertide/train/label_tally.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace embertide {

void LabelTally::Sums::add(const Sums& other) {
  rows += other.rows;
  sum += other.sum;
  squares += other.squares;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
}

void LabelTally::add(const Batch& batch) {
  constexpr size_t most_stretches = 256;
  constexpr double endless = std::numeric_limits<double>::infinity();
  const size_t labels = origins_.size();
  if (batches_ == most_stretches * stretch_) join_pairs();
  const size_t first = batches_++ / stretch_ * labels;
  sums_.resize(first + labels, {0, 0, 0, endless, -endless});
  const ConstMatrix values = batch.label_matrix();
  for (size_t label = 0; label < labels; ++label) {
    Sums sums = sums_[first + label];
    for (size_t row = 0; row < batch.rows; ++row) {
      const double value = values.row(row)[label] - origins_[label];
      if (batch.weights.empty() || batch.weights[row] > 0)
        sums.add({1, value, value * value, value, value});
    }
    sums_[first + label] = sums;
  }
}

void LabelTally::join_pairs() {
  const size_t labels = origins_.size();
  for (size_t to = 0; to < sums_.size() / 2; ++to) {
    const size_t from = to + to / labels * labels;
    sums_[to] = sums_[from];
    sums_[to].add(sums_[from + labels]);
  }
  sums_.resize(sums_.size() / 2);
  stretch_ *= 2;
}

Buffer<double> LabelTally::take() {
  Buffer<double> values;
  for (const Sums& each : std::exchange(sums_, {})) {
    values.append(std::array{each.rows, each.sum, each.squares, each.least, each.most});
  }
  batches_ = 0;
  stretch_ = 1;
  return values;
}

}  // namespace embertide
