#pragma once

#include "embertide/train/metrics.h"
#include "embertide/train/network.h"

namespace embertide {

// Scores a trainer's batches before they are trained on, as a predictor would. It is for one
// process, and changes no result.
class Progressive {
 public:
  explicit Progressive(std::shared_ptr<Model> model);

  // Needs the store's lock. Throws if a score is not finite.
  void score(ReadyBatch& ready);
  // Each label's, of the rows since the last call. Negatives that were kept stand for all.
  std::vector<std::map<std::string, double>> take_metrics();
  // Whether the network's weights are finite, and its scores of the last batch that had such
  // scores.
  bool is_finite();

 private:
  Matrix forward(ReadyBatch& ready);
  void start_metrics();

  std::shared_ptr<Model> model_;
  Network network_;
  std::vector<Metrics> metrics_;
  uint64_t rows_ = 0;
  ReadyBatch last_;
};

}  // namespace embertide
