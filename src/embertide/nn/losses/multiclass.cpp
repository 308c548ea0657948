// Softmax cross-entropy of a logit for each class. The scores are their probabilities.

#include "embertide/compute/softmax.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct MulticlassLoss {
  static size_t width(size_t classes) { return classes; }
  ET_INLINE static float of_row(const float* logits, size_t width, float truth, float* gradient) {
    const auto right = static_cast<size_t>(truth);
    const float loss = softmax(logits, 1, width, gradient) - logits[right];
    gradient[right] -= 1;
    return loss;
  }
  static void to_scores(float* logits, size_t width) { softmax(logits, 1, width, logits); }
};

const LossType<MulticlassLoss> multiclass_loss("multiclass");

}  // namespace
}  // namespace embertide
