#pragma once

#include <span>

#include "embertide/compute/matrix.h"

namespace embertide {

// Returns the sum of the binary cross-entropies of `logits` against labels in [0, 1]. Writes its
// gradient, times `scale`, to `gradient`. `weights` has one for each row, or none.
double binary_cross_entropy(ConstMatrix logits, ConstMatrix labels, std::span<const float> weights,
                            float scale, Matrix gradient);

}  // namespace embertide
