// The squared error of one number, which is its own score.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct RegressionLoss {
  static size_t width(size_t /*classes*/) { return 1; }
  ET_INLINE static float of_row(const float* value, size_t /*width*/, float truth,
                                float* gradient) {
    *gradient = 2 * (*value - truth);
    return (*value - truth) * (*value - truth);
  }
  static void to_scores(float* /*value*/, size_t /*width*/) {}
};

const LossType<RegressionLoss> regression_loss("regression");

}  // namespace
}  // namespace embertide
