// The mean of its inputs, the members. Training takes them apart: see nn/members.h.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Ensemble final : BlockLayer {
  Ensemble(const Json& /*settings*/, Shapes inputs)
      : BlockLayer(common_shape(inputs)), members(inputs.size()) {}

  void forward(const Block& block) const override {
    for (size_t i = 0; i < members; ++i) share(block, block.input(i), {block.output(), i > 0});
  }

  void backward(const Block& block) const override {
    for (size_t i = 0; i < members; ++i)
      share(block, block.output_gradient(), block.input_gradient(i));
  }

  void share(const Block& block, ConstMatrix x, const Target& target) const {
    const float factor = 1 / static_cast<float>(members);
    block.fill(target, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * factor; });
  }

  size_t members;
};

const LayerTypes ensemble_types = {{"ensemble", make<Ensemble>}};

}  // namespace
}  // namespace embertide
