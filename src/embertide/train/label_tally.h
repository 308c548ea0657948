#pragma once

#include <vector>

#include "embertide/data/batch.h"

namespace embertide {

// What the labels were in each stretch of a run, without the rows whose weight is 0. Stretches have
// one number of batches, which doubles as the run goes on, so all processes cut theirs alike.
class LabelTally {
 public:
  // Each label's values are counted from its origin, so that large ones keep their precision.
  explicit LabelTally(std::vector<double> origins) : origins_(std::move(origins)) {}

  void add(const Batch& batch);
  // For each stretch and label: the rows, the sum, the sum of squares, the least and the most. The
  // tally then starts again.
  Buffer<double> take();

 private:
  struct Sums {
    double rows, sum, squares, least, most;
    void add(const Sums& other);
  };

  void join_pairs();

  std::vector<double> origins_;
  std::vector<Sums> sums_;
  size_t batches_ = 0;
  size_t stretch_ = 1;  // in batches
};

}  // namespace embertide
