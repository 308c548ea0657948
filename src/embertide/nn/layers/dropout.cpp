// Zeroes values at random in training, and scales the rest by 1 / (1 - rate). The mask is a
// function of the seed, the step, the layer and the row's place in the global batch, so none is
// stored.

#include "embertide/base/error.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class DropoutLayer final : public Layer {
 public:
  DropoutLayer(const Json& settings, const Shape& input)
      : Layer(input), rate_(static_cast<float>(settings["rate"].number())) {
    if (rate_ < 0 || rate_ >= 1) invalid("rate must be at least 0 and below 1, not ", rate_);
  }

  void forward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      const ConstMatrix in = frame.inputs[0].row_range(begin, end);
      const Matrix out = frame.output.row_range(begin, end);
      if (frame.training) {
        kernels().dense.dropout(mask(frame, begin), in, out);
      } else {
        kernels().dense.copy(in, out, false);
      }
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      const Matrix gradient = frame.output_gradient.row_range(begin, end);
      const Matrix target = input.matrix.row_range(begin, end);
      kernels().dense.dropout(mask(frame, begin), gradient, input.accumulate ? gradient : target);
      if (input.accumulate) kernels().dense.copy(gradient, target, true);
    });
  }

 private:
  Dropout mask(const Frame& frame, size_t row) const {
    return {frame.stream, frame.first_row + row, rate_};
  }

  float rate_;
};

}  // namespace

std::unique_ptr<Layer> make_dropout(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<DropoutLayer>(settings, only_input(inputs));
}

}  // namespace embertide
