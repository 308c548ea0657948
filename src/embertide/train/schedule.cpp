#include "embertide/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace embertide {

Schedule::Schedule(const Json& settings)
    : warmup_steps_(settings.get("warmup_steps", uint64_t{0}).integer()),
      decay_(settings.get("decay", "none").choice({"none", "polynomial", "cosine"})),
      decay_start_(settings.get("decay_start", warmup_steps_).integer()),
      decay_steps_(settings.get("decay_steps", uint64_t{1}).integer(1)),
      power_(settings.get("decay_power", 1.0).number()),
      final_rate_(settings.get("final_rate", 0.0).number()),
      least_rate_(settings.get("least_rate", 0.0).number()) {}

double Schedule::at(uint64_t step) const {
  if (step < warmup_steps_)
    return static_cast<double>(step + 1) / static_cast<double>(warmup_steps_);
  if (decay_ == none || step <= decay_start_) return 1;
  const double done =
      std::min(static_cast<double>(step - decay_start_) / static_cast<double>(decay_steps_), 1.0);
  const double left =
      decay_ == cosine ? (1 + std::cos(std::numbers::pi * done)) / 2 : std::pow(1 - done, power_);
  return std::max(final_rate_ + (1 - final_rate_) * left, least_rate_);
}

}  // namespace embertide
