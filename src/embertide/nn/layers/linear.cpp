// y = activation(x W' + b), with W of shape (units, inputs). With an `initializer` for W, b starts
// at zero.

#include "embertide/compute/initializer.h"
#include "embertide/nn/activation.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

template <Activation kind>
struct Linear final : BlockLayer {
  Linear(const Json& settings, Shapes inputs)
      : BlockLayer(
            {only_flat_input(inputs).ragged, {settings["units"].integer(1, Shape::max_width)}}),
        width(inputs[0].width()),
        has_bias(settings.get("bias", true).boolean()),
        bias_start(symmetric_uniform(1 / std::sqrt(static_cast<float>(width)))),
        weight_start(bias_start) {
    if (!settings.has("initializer")) return;
    weight_start = parse_initializer(settings["initializer"]);
    bias_start = {};
  }

  std::vector<ParameterSpec> parameters() const override {
    std::vector<ParameterSpec> specs = {{"weight", shape().dims[0], width, weight_start}};
    if (has_bias) specs.push_back({"bias", 1, shape().dims[0], bias_start});
    return specs;
  }
  bool follows_product() const override { return true; }

  void forward(const Block& block) const override {
    const Matrix y = block.output();
    if (has_bias) {
      const float* bias = block.parameter(1).data;
      block.fill(
          y, ET_KERNEL(size_t r, size_t c) { return activated(kind, y.row(r)[c] + bias[c]); });
    } else if (kind != Activation::none) {
      block.fill(y, ET_KERNEL(size_t r, size_t c) { return activated(kind, y.row(r)[c]); });
    }
  }

  void backward(const Block& block) const override {
    const ConstMatrix y = block.output();
    const Matrix g = block.output_gradient();
    // Each value is met once here, so the sum of the bias can carry it through the activation.
    const auto through = ET_KERNEL(size_t r, size_t c) {
      const float gradient = before_activation(kind, y.row(r)[c], g.row(r)[c]);
      if (kind != Activation::none) g.row(r)[c] = gradient;
      return gradient;
    };
    if (has_bias) {
      block.sum_columns(block.parameter_gradient(1), g.cols, through);
    } else if (kind != Activation::none) {
      block.fill(g, through);
    }
  }

  size_t width;  // of the input
  bool has_bias;
  Distribution bias_start;
  Distribution weight_start;
};

std::unique_ptr<BlockLayer> make_linear(const Json& settings, Shapes inputs) {
  const size_t kind = settings.get("activation", "none").choice({"none", "relu", "sigmoid"});
  if (kind == 0) return make<Linear<Activation::none>>(settings, inputs);
  if (kind == 1) return make<Linear<Activation::relu>>(settings, inputs);
  return make<Linear<Activation::sigmoid>>(settings, inputs);
}

const LayerTypes linear_types = {{"linear", make_linear}};

}  // namespace
}  // namespace embertide
