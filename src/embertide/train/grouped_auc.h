#pragma once

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"

namespace embertide {

// The mean of the AUCs within groups, such as users, each weighted by its rows. Groups of one class
// are left out. It is exact, and keeps 24 bytes for each row.
class GroupedAuc {
 public:
  void add(Key group, float score, float label, float weight) {
    points_.push_back({group, score, label, weight});
  }
  bool empty() const { return points_.empty(); }
  // NaN unless some group has both classes.
  double value();

 private:
  struct Point {
    Key group;
    float score, label, weight;
  };

  Buffer<Point> points_;
};

}  // namespace embertide
