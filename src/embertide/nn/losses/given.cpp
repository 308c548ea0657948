// For a network whose output is its own loss.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct GivenLoss {
  static size_t width(size_t /*classes*/) { return 1; }
  ET_INLINE static float of_row(const float* value, size_t /*width*/, float /*truth*/,
                                float* gradient) {
    *gradient = 1;
    return *value;
  }
  static void to_scores(float* /*value*/, size_t /*width*/) {}
};

const LossType<GivenLoss> given_loss("given");

}  // namespace
}  // namespace embertide
