// Binary cross-entropy of one logit. The score is a probability.

#include "embertide/compute/scalar_math.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct BinaryLoss {
  static size_t width(size_t /*classes*/) { return 1; }
  ET_INLINE static float of_row(const float* logit, size_t /*width*/, float truth,
                                float* gradient) {
    *gradient = sigmoid(*logit) - truth;
    return (*logit > 0 ? *logit : 0) - *logit * truth +
           portable_log1p(portable_exp(-::fabsf(*logit)));
  }
  static void to_scores(float* logit, size_t /*width*/) { *logit = sigmoid(*logit); }
};

const LossType<BinaryLoss> binary_loss("binary");

}  // namespace
}  // namespace embertide
