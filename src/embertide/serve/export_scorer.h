#pragma once

#include "embertide/base/prefetcher.h"
#include "embertide/serve/predictor.h"
#include "embertide/train/census.h"
#include "embertide/train/metrics.h"

namespace embertide {

// Runs a predictor over a reader's batches, as a Scorer runs a model over its feed.
class ExportScorer {
 public:
  using Reader = Prefetcher<std::shared_ptr<Batch>>;

  explicit ExportScorer(std::shared_ptr<Predictor> predictor);

  // Each takes one batch, unless none comes within `seconds`.
  void evaluate(Reader& reader, double seconds);
  void predict(Reader& reader, double seconds, size_t output, Buffer<float>& scores);
  // Settled, and lasting until the next call.
  Matrix forward(const Batch& batch, size_t output = 0);

  uint64_t rows() const { return rows_; }
  Metrics& metrics(size_t label) { return metrics_.at(label); }
  Census& census() { return census_; }
  KnownIds& known() { return known_; }

 private:
  std::shared_ptr<Predictor> predictor_;
  KnownIds known_;
  std::vector<Metrics> metrics_;
  Census census_;
  Buffer<float> outputs_;
  uint64_t rows_ = 0;
};

}  // namespace embertide
