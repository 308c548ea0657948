#include "embertide/train/metrics.h"

#include <cmath>

#include "embertide/nn/loss.h"

namespace embertide {

void Metrics::add(const float* outputs, float truth, float weight, std::span<const Key> groups) {
  ++rows_;
  weight_ += weight;
  loss_ += double{weight} * label_loss(label_, outputs, truth, scores_.data());
  std::copy_n(outputs, scores_.size(), scores_.data());
  to_scores(label_, scores_.data());
  if (label_.task == Task::multiclass) {
    if (std::ranges::max_element(scores_) - scores_.begin() == std::lround(truth)) right_ += weight;
    return;
  }
  // The AUC ranks the score that prediction would write, so both give one figure.
  const double score = scores_[0];
  truth_ += double{weight} * truth;
  score_ += weight * score;
  squared_error_ += weight * (score - truth) * (score - truth);
  if (label_.task != Task::binary) return;
  auc_.add(scores_[0], truth, weight);
  if (!groups.empty()) grouped_.add(groups[0], scores_[0], truth, weight);
}

std::map<std::string, double> Metrics::values() {
  if (label_.task == Task::multiclass)
    return {{"logloss", loss_ / weight_}, {"accuracy", right_ / weight_}};
  std::map<std::string, double> found = {{"calibration", score_ / truth_},
                                         {"rmse", std::sqrt(squared_error_ / weight_)}};
  if (label_.task == Task::binary)
    found.insert({{"auc", auc_.value()}, {"logloss", loss_ / weight_}});
  if (!grouped_.empty()) found["gauc"] = grouped_.value();
  return found;
}

}  // namespace embertide
