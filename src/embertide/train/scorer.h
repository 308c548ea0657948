#pragma once

#include <memory>

#include "embertide/train/feed.h"
#include "embertide/train/metrics.h"

namespace embertide {

// Runs a model without changing it. An unknown id's row is zeros.
class Scorer {
 public:
  explicit Scorer(std::shared_ptr<Model> model);

  // Each runs until the feed ends or `seconds` have passed.
  void evaluate(Feed& feed, double seconds, BinaryMetrics& metrics);
  void predict(Feed& feed, double seconds, Buffer<float>& scores);

 private:
  void run(Feed& feed, double seconds,
           FunctionRef<void(const Batch&, size_t row, float logit)> take);

  std::shared_ptr<Model> model_;
  Plan plan_;
  uint64_t rows_ = 0;
};

}  // namespace embertide
