#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace embertide {

// The area under the ROC curve of a stream, in bounded memory. A label between 0 and 1 counts as
// that much of a positive, and ties count half.
//
// It is exact up to `capacity` / 2 distinct scores. Past that, neighbouring scores merge into
// points that hold at most 16 / `capacity` of either class, however narrow the range of the scores
// is.
class Auc {
 public:
  struct Point {
    double positives;
    double negatives;
    float score;
  };

  explicit Auc(size_t capacity = size_t{1} << 19) : capacity_(capacity) {}

  void add(float score, float label, float weight);
  void add(const Point& point);
  std::span<const Point> points() const { return points_; }
  // By rising score.
  std::span<const Point> sorted_points() {
    merge(0, 0);
    return points_;
  }
  // NaN unless both classes were seen.
  double value();

 private:
  void merge(double most_positives, double most_negatives);

  size_t capacity_;
  std::vector<Point> points_;
  size_t sorted_ = 0;
  double positives_ = 0;
  double negatives_ = 0;
};

}  // namespace embertide
