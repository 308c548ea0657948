// Gives each row of a ragged first input its sample's row of the second. The first is not read.

#include "embertide/base/error.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class Repeat final : public Layer {
 public:
  explicit Repeat(Shape shape) : Layer(std::move(shape)) {}

  bool reads_input(size_t input) const override { return input == 1; }

  void forward(Frame& frame) const override {
    frame.each_sample([&](size_t sample, size_t first, size_t last) {
      const ConstMatrix same = {frame.inputs[1].row(sample), last - first, frame.output.cols, 0};
      kernels().dense.copy(same, frame.output.row_range(first, last), false);
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[1];
    frame.each_sample([&](size_t sample, size_t first, size_t last) {
      start_gradient(input, sample, sample + 1);
      kernels().dense.add_rows(frame.output_gradient.row_range(first, last), nullptr, 0,
                               input.matrix.row(sample));
    });
  }
};

}  // namespace

std::unique_ptr<Layer> make_repeat(const Json& /*settings*/, std::span<const Shape> inputs) {
  require_inputs(inputs, 2);
  if (inputs[0].ragged.empty() || !inputs[1].ragged.empty()) {
    invalid("it cannot repeat ", inputs[1].text(), " along ", inputs[0].text());
  }
  return std::make_unique<Repeat>(Shape{inputs[0].ragged, inputs[1].dims});
}

}  // namespace embertide
