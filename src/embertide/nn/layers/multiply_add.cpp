// a * b + c in one pass, for tensors of one shape.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct MultiplyAdd final : BlockLayer {
  MultiplyAdd(const Json& /*settings*/, Shapes inputs)
      : BlockLayer(common_shape(require_inputs(inputs, 3))) {}

  size_t most_rows() const override { return 8; }

  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const ConstMatrix y = block.input(1);
    const ConstMatrix z = block.input(2);
    block.fill(
        block.output(),
        ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * y.row(r)[c] + z.row(r)[c]; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix g = block.output_gradient();
    for (size_t i = 0; i < 2; ++i) {
      const ConstMatrix other = block.input(1 - i);
      block.fill(
          block.input_gradient(i),
          ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * other.row(r)[c]; });
    }
    block.copy(g, block.input_gradient(2));
  }
};

const LayerTypes multiply_add_types = {{"multiply_add", make<MultiplyAdd>}};

}  // namespace
}  // namespace embertide
