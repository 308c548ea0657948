// y = activation(x W' + b), with W of shape (units, inputs). With an `initializer` for W, b starts
// at zero.

#include <cmath>

#include "embertide/compute/initializer.h"
#include "embertide/compute/product.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class Linear final : public Layer {
 public:
  Linear(const Json& settings, const Shape& input)
      : Layer({input.ragged, {settings["units"].integer(1, Shape::max_width)}}),
        inputs_(input.width()),
        activation_(parse_activation(settings.get("activation", "none"))),
        has_bias_(settings.get("bias", true).boolean()),
        start_(symmetric_uniform(1 / std::sqrt(static_cast<float>(inputs_)))),
        weight_start_(settings.has("initializer") ? parse_initializer(settings["initializer"])
                                                  : start_) {
    if (settings.has("initializer")) start_ = {};
  }

  std::vector<ParameterSpec> parameters() const override {
    std::vector<ParameterSpec> specs = {{"weight", units(), inputs_, weight_start_}};
    if (has_bias_) specs.push_back({"bias", 1, units(), start_});
    return specs;
  }

  void forward(Frame& frame) const override {
    const float* bias = has_bias_ ? frame.parameters[1].data : nullptr;
    if (units() == 1) {
      frame.each_block([&](size_t begin, size_t end) {
        const Matrix out = frame.output.row_range(begin, end);
        kernels().dense.dot_rows(frame.inputs[0].row_range(begin, end), frame.parameters[0].data,
                                 out);
        kernels().dense.activate(activation_, out, bias, out);
      });
      return;
    }
    if (frame.output.rows == 1) {
      multiply_one_row(frame);
      kernels().dense.activate(activation_, frame.output, bias, frame.output);
      return;
    }
    const TiledProduct product({frame.inputs[0]}, {frame.parameters[0], true}, frame.output, false,
                               frame.threads->threads());
    frame.threads->run(product.tiles(), [&](size_t index) {
      const Tile tile = product.compute(index);
      const Matrix out = tile.of(frame.output);
      if (!has_bias_ && activation_ == Activation::none) return;
      kernels().dense.activate(activation_, out, has_bias_ ? bias + tile.col_begin : nullptr, out);
    });
  }

  void backward(Frame& frame) const override {
    // One unit's products are bound by memory, so they share the pass that sums the bias.
    const size_t extra = units() == 1 ? inputs_ : 0;
    const float* sums =
        frame.sum_blocks(units() + extra, [&](size_t begin, size_t end, float* block_sums) {
          const Matrix gradient = frame.output_gradient.row_range(begin, end);
          kernels().dense.activation_gradient(activation_, frame.output.row_range(begin, end),
                                              gradient);
          kernels().dense.add_rows(gradient, nullptr, 0, block_sums);
          if (units() == 1) backward_one_unit(frame, begin, end, block_sums + 1);
        });
    if (has_bias_) std::copy_n(sums, units(), frame.parameter_gradients[1].data);
    std::copy_n(sums + units(), extra, frame.parameter_gradients[0].data);
    if (units() > 1) backward_products(frame);
  }

 private:
  size_t units() const { return shape().dims[0]; }

  // Its time goes to fetching the weights. Each pass starts with those that the last one ended
  // with, which are the likeliest to be in the cache still.
  void multiply_one_row(Frame& frame) const {
    const size_t block = round_up(ceil_div(16384, inputs_), 16);
    const size_t blocks = ceil_div(units(), block);
    frame.backwards = !frame.backwards;
    for (size_t i = 0; i < blocks; ++i) {
      const size_t begin = (frame.backwards ? blocks - 1 - i : i) * block;
      const size_t end = std::min(begin + block, units());
      multiply({frame.inputs[0]}, {frame.parameters[0].row_range(begin, end), true},
               frame.output.col_range(begin, end), false);
    }
  }

  static void backward_one_unit(const Frame& frame, size_t begin, size_t end, float* weight_sums) {
    const Matrix gradient = frame.output_gradient.row_range(begin, end);
    kernels().dense.add_rows(frame.inputs[0].row_range(begin, end), gradient.data, gradient.stride,
                             weight_sums);
    if (const InputGradient& input = frame.input_gradients[0]; input.wanted()) {
      kernels().dense.outer(gradient, frame.parameters[0].data, input.matrix.row_range(begin, end),
                            input.accumulate);
    }
  }

  // Both products go through one loop, so threads wait for each other once.
  static void backward_products(const Frame& frame) {
    const size_t threads = frame.threads->threads();
    const InputGradient& input = frame.input_gradients[0];
    const TiledProduct weights({frame.output_gradient, true}, {frame.inputs[0]},
                               frame.parameter_gradients[0], false, ceil_div(threads, 2));
    const TiledProduct inputs({frame.output_gradient}, {frame.parameters[0]}, input.matrix,
                              input.accumulate, threads);
    frame.threads->run(weights.tiles() + inputs.tiles(), [&](size_t index) {
      if (index < weights.tiles()) {
        weights.compute(index);
      } else {
        inputs.compute(index - weights.tiles());
      }
    });
  }

  size_t inputs_;
  Activation activation_;
  bool has_bias_;
  Distribution start_;  // of the bias
  Distribution weight_start_;
};

}  // namespace

std::unique_ptr<Layer> make_linear(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<Linear>(settings, only_flat_input(inputs));
}

}  // namespace embertide
