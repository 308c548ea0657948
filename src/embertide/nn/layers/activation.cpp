// ReLU and sigmoid as layers of their own.

#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class ActivationLayer final : public Layer {
 public:
  ActivationLayer(const Json& settings, const Shape& input)
      : Layer(input), activation_(parse_activation(settings["type"])) {}

  void forward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      kernels().dense.activate(activation_, frame.inputs[0].row_range(begin, end), nullptr,
                               frame.output.row_range(begin, end));
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      const Matrix gradient = frame.output_gradient.row_range(begin, end);
      kernels().dense.activation_gradient(activation_, frame.output.row_range(begin, end),
                                          gradient);
      kernels().dense.copy(gradient, input.matrix.row_range(begin, end), input.accumulate);
    });
  }

 private:
  Activation activation_;
};

}  // namespace

std::unique_ptr<Layer> make_activation(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<ActivationLayer>(settings, only_input(inputs));
}

}  // namespace embertide
