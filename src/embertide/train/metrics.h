#pragma once

#include <map>
#include <string>

#include "embertide/data/schema.h"
#include "embertide/train/auc.h"
#include "embertide/train/grouped_auc.h"

namespace embertide {

// How well one label is predicted.
class Metrics {
 public:
  explicit Metrics(LabelFeature label = {}) : label_(std::move(label)), scores_(label_.outputs()) {}

  // `outputs` are the network's for this label. `groups` has the row's group, or nothing.
  void add(const float* outputs, float truth, float weight, std::span<const Key> groups = {});

  uint64_t rows() const { return rows_; }
  // Those that suit the task, of auc, gauc, logloss, calibration, rmse and accuracy.
  std::map<std::string, double> values();

 private:
  LabelFeature label_;
  std::vector<float> scores_;
  Auc auc_;
  GroupedAuc grouped_;
  uint64_t rows_ = 0;
  // Weighted sums.
  double weight_ = 0;
  double loss_ = 0;
  double truth_ = 0;
  double score_ = 0;
  double squared_error_ = 0;
  double right_ = 0;
};

}  // namespace embertide
