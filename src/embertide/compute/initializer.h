#pragma once

#include "embertide/base/json.h"
#include "embertide/compute/kernels.h"

namespace embertide {

// Reads an initializer's settings: uniform, normal, truncated_normal or constant.
Distribution parse_initializer(const Json& settings);

// No value's magnitude is above this.
float largest_draw(const Distribution& distribution);

inline Distribution symmetric_uniform(float bound) { return {.scale = bound}; }

}  // namespace embertide
