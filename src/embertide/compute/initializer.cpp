#include "embertide/compute/initializer.h"

#include <numbers>

namespace embertide {

Distribution parse_initializer(const Json& settings) {
  enum Type : uint8_t { uniform, normal, truncated_normal, constant };
  const size_t type =
      settings["type"].choice({"uniform", "normal", "truncated_normal", "constant"});
  if (type == constant) return {.centre = static_cast<float>(settings["value"].number())};
  if (type == uniform) {
    const double low = settings["low"].number();
    const double high = settings["high"].number();
    return {.centre = static_cast<float>((low + high) / 2),
            .scale = static_cast<float>((high - low) / 2)};
  }
  // The share of a normal distribution that lies within two standard deviations.
  constexpr float two_deviations = 0.9544997F;
  return {.bell = true,
          .centre = static_cast<float>(settings["mean"].number()),
          .scale = static_cast<float>(settings["std"].number() * std::numbers::sqrt2),
          .reach = type == truncated_normal ? two_deviations : 1};
}

}  // namespace embertide
