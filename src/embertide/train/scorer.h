#pragma once

#include <memory>

#include "embertide/train/census.h"
#include "embertide/train/feed.h"
#include "embertide/train/metrics.h"
#include "embertide/train/network.h"

namespace embertide {

// Runs a model without changing it. An unknown id's row is zeros. If training thinned the negative
// rows, scores are corrected for that.
class Scorer {
 public:
  explicit Scorer(std::shared_ptr<Model> model);

  // Each runs until the feed ends or `seconds` have passed.
  void evaluate(Feed& feed, double seconds);
  // Appends each row's scores, or its values of a named `output`.
  void predict(Feed& feed, double seconds, size_t output, Buffer<float>& scores);

  // The settled outputs of a batch that has rows. They last until the next call. With a sharded
  // model it is collective.
  Matrix forward(const Batch& batch);

  // Over all processes.
  uint64_t rows() const { return all_rows_; }
  // Adds the other processes' metrics to those of rank 0. It is collective, and for the end.
  void gather_metrics();
  // Of the rows that this process has evaluated.
  Metrics& metrics(size_t label) { return metrics_.at(label); }
  Census& census() { return census_; }
  // Of the keys that this process owns.
  KnownIds& known() { return known_; }

 private:
  void run(Feed& feed, double seconds, size_t output, FunctionRef<void(const Batch&, Matrix)> take);

  std::shared_ptr<Model> model_;
  Network network_;
  KnownIds known_;
  std::vector<Metrics> metrics_;
  Census census_;
  ReadyBatch given_;
  uint64_t rows_ = 0;
  uint64_t all_rows_ = 0;
};

}  // namespace embertide
