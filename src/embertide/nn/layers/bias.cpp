// Adds a learned number to each value of a row.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Bias final : BlockLayer {
  Bias(const Json& /*settings*/, Shapes inputs) : BlockLayer(only_input(inputs)) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"bias", 1, shape().width(), {}}};
  }

  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const float* bias = block.parameter(0).data;
    block.fill(block.output(), ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] + bias[c]; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix g = block.output_gradient();
    block.sum_columns(
        block.parameter_gradient(0), g.cols, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c]; });
    block.copy(g, block.input_gradient(0));
  }
};

const LayerTypes bias_types = {{"bias", make<Bias>}};

}  // namespace
}  // namespace embertide
