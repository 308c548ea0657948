#pragma once

#include <cstdint>

#include "embertide/base/json.h"

namespace embertide {

// What every learning rate is multiplied by: a linear warm-up, then perhaps a decay to
// `final_rate`.
class Schedule {
 public:
  explicit Schedule(const Json& settings);

  // `step` counts from 0.
  double at(uint64_t step) const;

 private:
  enum Decay : uint8_t { none, polynomial, cosine };

  uint64_t warmup_steps_;
  size_t decay_;
  uint64_t decay_start_;  // by default where the warm-up ends
  uint64_t decay_steps_;
  double power_;
  double final_rate_;
  double least_rate_;  // a floor, where `final_rate` is a target
};

}  // namespace embertide
