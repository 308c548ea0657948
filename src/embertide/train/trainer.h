#pragma once

#include <deque>
#include <map>
#include <memory>

#include "embertide/embedding/sparse_step.h"
#include "embertide/train/census.h"
#include "embertide/train/feed.h"
#include "embertide/train/label_tally.h"
#include "embertide/train/network.h"
#include "embertide/train/progressive.h"
#include "embertide/train/schedule.h"

namespace embertide {

// Totals over all processes, since the trainer was made.
struct TrainingTotals {
  uint64_t steps = 0;
  uint64_t batches = 0;
  uint64_t rows = 0;
  double loss = 0;  // summed over rows
  double rate = 1;  // what the last step multiplied the learning rates by
};

// The one training loop.
class Trainer {
 public:
  // The settings are a Schedule's, `clip_norm`, `accumulate` (batches in a step) and `first_step`.
  // `stand_ins` maps tables' names to optimizers, which this trainer uses in place of their own.
  // Each must have the rule of the one that it replaces, whose state it takes over.
  // `network_rate` multiplies the learning rate of the network alone.
  explicit Trainer(std::shared_ptr<Model> model, const Json& settings = Json::object({}));

  // Trains until the feed ends, `step_limit` more steps are done, or `seconds` have passed. The
  // short runs let the caller show progress and handle signals. It never stops within a step.
  //
  // It throws, with no weight changed, if the loss or a gradient is not finite. A device finds that
  // while the host queues the next step. Both steps are then refused, but rows have aged by them.
  void run(Feed& feed, uint64_t step_limit, double seconds);

  // A factor of the caller's, on top of the schedule.
  void set_rate(double factor) { rate_ = factor; }
  // It gets each batch before the batch is trained on.
  void score_first(std::shared_ptr<Progressive> scores) { progressive_ = std::move(scores); }
  const TrainingTotals& totals() const { return totals_; }
  // Of the rows that this process has trained on.
  LabelTally& labels() { return labels_; }
  Census& census() { return census_; }
  // The network's gradients in the last step, laid out like its weights. Needs the store's lock.
  std::span<const float> weight_gradients() { return step_.dense().result_on_host(); }

 private:
  // A step that has been applied, or queued.
  struct Taken {
    TrainingTotals totals;
    std::vector<Table*> tables;
  };

  void step(Feed& feed, ReadyBatch& first);
  void step_of_one(Feed& feed, ReadyBatch& ready);
  // Both passes. `rows_before` are the step's earlier ones.
  void find_gradients(Feed& feed, ReadyBatch& ready, size_t rows_before, float scale);
  void update(size_t rows, size_t batches);
  // Starts what is queued on the device, and looks ahead while that runs.
  void start_device(Feed& feed);
  bool stays_on_device() const;
  // Reads the device's verdicts until only this many steps await theirs.
  void settle(size_t left);
  void count(const TrainingTotals& step);
  std::string refusal() const;

  std::shared_ptr<Model> model_;
  Schedule schedule_;
  std::map<const Table*, Optimizer> stand_ins_;
  double network_rate_;
  double clip_norm_;  // 0 for none
  size_t accumulate_;
  uint64_t first_step_;
  double rate_ = 1;
  Network network_;
  SparseStep step_;
  TrainingTotals totals_;
  std::deque<Taken> unsettled_;
  LabelTally labels_;
  Census census_;
  std::shared_ptr<Progressive> progressive_;
};

}  // namespace embertide
