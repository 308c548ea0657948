#pragma once

#include "embertide/compute/matrix.h"

namespace embertide {

// Returns the sum of the binary cross-entropies of `logits` against labels in [0, 1]. Writes its
// gradient, times `scale`, to `gradient`.
double binary_cross_entropy(ConstMatrix logits, ConstMatrix labels, float scale, Matrix gradient);

}  // namespace embertide
