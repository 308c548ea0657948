#include "embertide/compute/initializer.h"

#include <cmath>
#include <numbers>

#include "embertide/compute/scalar_math.h"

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

float largest_draw(const Distribution& distribution) {
  const float unit = distribution.reach * signed_unit(UINT32_MAX);
  return std::abs(distribution.centre) +
         std::abs(distribution.scale) * (distribution.bell ? inverse_erf(unit) : unit);
}

}  // namespace embertide
