#include "embertide/train/auc.h"

#include <algorithm>
#include <limits>

namespace embertide {

void Auc::add(float score, float label, float weight) {
  if (weight != 0) add({double{label} * weight, (1.0 - label) * weight, score});
}

void Auc::add(const Point& point) {
  points_.push_back(point);
  positives_ += points_.back().positives;
  negatives_ += points_.back().negatives;
  if (points_.size() < capacity_) return;
  merge(0, 0);
  if (points_.size() <= capacity_ / 2) return;
  // Any two neighbours that stay apart exceed one share together, so at most a quarter is left.
  const double share = 16 / static_cast<double>(capacity_);
  merge(positives_ * share, negatives_ * share);
}

// Sorts, and joins equal scores, and neighbours whose sums stay within the limits.
void Auc::merge(double most_positives, double most_negatives) {
  const auto by_score = [](const Point& a, const Point& b) { return a.score < b.score; };
  const auto fresh = points_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  std::sort(fresh, points_.end(), by_score);
  std::inplace_merge(points_.begin(), fresh, points_.end(), by_score);
  sorted_ = 0;
  for (const Point& point : points_) {
    Point& last = points_[std::max<size_t>(sorted_, 1) - 1];
    Point joined = {last.positives + point.positives, last.negatives + point.negatives, last.score};
    const bool light = joined.positives <= most_positives && joined.negatives <= most_negatives;
    if (sorted_ == 0 || (point.score != last.score && !light)) {
      points_[sorted_++] = point;
      continue;
    }
    const double pull = (point.positives + point.negatives) / (joined.positives + joined.negatives);
    joined.score = static_cast<float>(last.score + (double{point.score} - last.score) * pull);
    last = joined;
  }
  points_.resize(sorted_);
}

double Auc::value() {
  if (positives_ == 0 || negatives_ == 0) return std::numeric_limits<double>::quiet_NaN();
  merge(0, 0);
  double below = 0;
  double pairs = 0;
  for (const Point& point : points_) {
    pairs += point.positives * (below + point.negatives / 2);
    below += point.negatives;
  }
  return pairs / (positives_ * negatives_);
}

}  // namespace embertide
