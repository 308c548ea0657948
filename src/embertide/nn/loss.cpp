#include "embertide/nn/loss.h"

#include "embertide/compute/scalar_math.h"

namespace embertide {

double binary_cross_entropy(ConstMatrix logits, ConstMatrix labels, std::span<const float> weights,
                            float scale, Matrix gradient) {
  double total = 0;
  for (size_t r = 0; r < logits.rows; ++r) {
    const float weight = weights.empty() ? 1 : weights[r];
    for (size_t c = 0; c < logits.cols; ++c) {
      const float logit = logits.row(r)[c];
      const float label = labels.row(r)[c];
      total += weight * logit_loss(logit, label);
      gradient.row(r)[c] = (sigmoid(logit) - label) * (scale * weight);
    }
  }
  return total;
}

}  // namespace embertide
