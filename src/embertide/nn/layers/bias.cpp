// Adds a learned number to each value of a row.

#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class Bias final : public Layer {
 public:
  explicit Bias(const Shape& input) : Layer(input) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"bias", 1, shape().width(), {}}};
  }

  void forward(Frame& frame) const override {
    fill_output(frame, [x = frame.inputs[0], bias = frame.parameters[0].data](size_t r, size_t c) {
      return x.row(r)[c] + bias[c];
    });
  }

  void backward(Frame& frame) const override {
    const auto gradient = [g = frame.output_gradient](size_t r, size_t c) { return g.row(r)[c]; };
    sum_into(frame, 0, gradient);
    fill_gradient(frame, 0, gradient);
  }
};

}  // namespace

std::unique_ptr<Layer> make_bias(const Json& /*settings*/, std::span<const Shape> inputs) {
  return std::make_unique<Bias>(only_input(inputs));
}

}  // namespace embertide
