// x (p + (1 - p) alpha), with a learned alpha for each value of a row. In PReLU, p is whether x is
// positive. In Dice (Zhou et al., 2018) it is the sigmoid of a second input, x after batch norm.

#include "embertide/compute/scalar_math.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

ET_INLINE float gated_slope(float gate, float alpha) { return gate + (1 - gate) * alpha; }

template <bool dice>
struct Gated final : BlockLayer {
  Gated(const Json& /*settings*/, Shapes inputs)
      : BlockLayer(common_shape(require_inputs(inputs, dice ? 2 : 1))) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"alpha", 1, shape().width(), {.centre = dice ? 0 : 0.25F}}};
  }
  size_t saved_width() const override { return shape().width(); }  // p

  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const ConstMatrix z = block.input(dice ? 1 : 0);
    const Matrix p = block.saved();
    const float* alpha = block.parameter(0).data;
    block.fill(
        block.output(), ET_KERNEL(size_t r, size_t c) {
          const float positive = z.row(r)[c] > 0 ? 1 : 0;
          const float gate = p.row(r)[c] = dice ? sigmoid(z.row(r)[c]) : positive;
          return x.row(r)[c] * gated_slope(gate, alpha[c]);
        });
  }

  void backward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const ConstMatrix g = block.output_gradient();
    const ConstMatrix p = block.saved();
    const float* alpha = block.parameter(0).data;
    block.sum_columns(
        block.parameter_gradient(0), x.cols,
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * x.row(r)[c] * (1 - p.row(r)[c]); });
    block.fill(
        block.input_gradient(0),
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * gated_slope(p.row(r)[c], alpha[c]); });
    if (!dice) return;
    block.fill(
        block.input_gradient(1), ET_KERNEL(size_t r, size_t c) {
          return g.row(r)[c] * x.row(r)[c] * (1 - alpha[c]) * p.row(r)[c] * (1 - p.row(r)[c]);
        });
  }
};

const LayerTypes prelu_types = {{"prelu", make<Gated<false>>}, {"dice", make<Gated<true>>}};

}  // namespace
}  // namespace embertide
