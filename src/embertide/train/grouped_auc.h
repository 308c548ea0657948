#pragma once

#include "embertide/base/buffer.h"
#include "embertide/base/function_ref.h"
#include "embertide/base/hash.h"

namespace embertide {

// The mean of the AUCs within groups, such as users, each weighted by its rows. Groups of one class
// are left out. It is exact, and keeps 24 bytes for each row.
class GroupedAuc {
 public:
  struct Point {
    Key group;
    float score, label, weight;
  };

  void add(const Point& point) { points_.push_back(point); }
  std::span<const Point> points() const { return points_; }
  // NaN unless some group has both classes.
  double value();
  // Gives `visit` the weight and the AUC of each group that has both classes, by rising key.
  void each(FunctionRef<void(double weight, double auc)> visit);

 private:
  Buffer<Point> points_;
};

}  // namespace embertide
