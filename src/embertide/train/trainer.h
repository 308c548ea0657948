#pragma once

#include <map>
#include <memory>
#include <string>

#include "embertide/base/stopwatch.h"
#include "embertide/train/feed.h"

namespace embertide {

// Totals since the trainer was made.
struct TrainingTotals {
  uint64_t steps = 0;
  uint64_t rows = 0;
  double loss = 0;  // summed over rows
  std::map<std::string, double> stage_seconds;
};

// The one training loop.
class Trainer {
 public:
  explicit Trainer(std::shared_ptr<Model> model);

  // Trains until the feed ends, `step_limit` more steps are done, or `seconds` have passed. The
  // short runs let the caller show progress and handle signals.
  void run(Feed& feed, uint64_t step_limit, double seconds);

  const TrainingTotals& totals() const { return totals_; }
  // The network's gradients in the last step, laid out like its weights.
  std::span<const float> weight_gradients() const { return weight_gradients_; }

 private:
  // Throws, with no weight changed, if the loss or a gradient is not finite.
  void step(Feed& feed, ReadyBatch& ready);
  double forward(const Batch& batch);
  void sum_row_gradients(PackedLookup& lookup);
  void end_stage(const char* name) { totals_.stage_seconds[name] += stage_.lap(); }

  std::shared_ptr<Model> model_;
  Plan plan_;
  Buffer<float> weight_gradients_;
  Buffer<float> row_gradients_;
  TrainingTotals totals_;
  Stopwatch stage_;
};

}  // namespace embertide
