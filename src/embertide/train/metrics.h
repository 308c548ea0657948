#pragma once

#include <map>
#include <string>

#include "embertide/data/schema.h"
#include "embertide/nn/loss.h"
#include "embertide/train/auc.h"
#include "embertide/train/grouped_auc.h"

namespace embertide {

// How well one label is predicted.
class Metrics {
 public:
  explicit Metrics(LabelFeature label = {})
      : label_(std::move(label)), loss_(label_), scores_(loss_.width()) {}

  const LabelFeature& label() const { return label_; }
  size_t width() const { return loss_.width(); }
  // Returns one row's loss, and writes its width() scores.
  float judge(const float* outputs, float truth, float* scores) const;

  // `outputs` are the network's for this label. `groups` has the row's group, or nothing.
  void add(const float* outputs, float truth, float weight, std::span<const Key> groups = {});

  // All that another process needs to add these rows to its own.
  std::string packed() const;
  void add_packed(std::string_view bytes);

  // Those that suit the task, of auc, gauc, logloss, calibration, rmse and accuracy.
  std::map<std::string, double> values();
  Auc& auc() { return auc_; }
  GroupedAuc& grouped_auc() { return grouped_; }

 private:
  LabelFeature label_;
  LabelLoss loss_;
  std::vector<float> scores_;
  Auc auc_;
  GroupedAuc grouped_;
  // Weighted.
  struct Sums {
    double weight, loss, truth, score, squared_error, right;
  } sums_{};
};

// Adds each row to each label's metrics. If the batch has a sparse feature beyond the schema's,
// that gives the groups for the grouped AUC.
void add_batch(const Schema& schema, const Batch& batch, ConstMatrix outputs,
               std::span<Metrics> metrics);

}  // namespace embertide
