// The cross network of DCN (Wang et al., 2017): `layers` times x = x0 (x . w) + b + x.

#include <cmath>

#include "embertide/compute/initializer.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class Cross final : public Layer {
 public:
  Cross(const Json& settings, const Shape& input)
      : Layer(input), layers_(settings["layers"].integer(1, 64)), width_(input.width()) {}

  std::vector<ParameterSpec> parameters() const override {
    return {
        {"weight", layers_, width_, symmetric_uniform(1 / std::sqrt(static_cast<float>(width_)))},
        {"bias", layers_, width_, {}}};
  }

  void forward(Frame& frame) const override {
    frame.saved.resize(frame.output.rows * layers_);
    frame.each_block([&](size_t begin, size_t end) {
      kernels().dense.cross(stack(frame), frame.inputs[0].row_range(begin, end),
                            dots(frame).row_range(begin, end), frame.output.row_range(begin, end));
    });
  }

  void backward(Frame& frame) const override {
    const size_t size = layers_ * width_;
    const InputGradient& input = frame.input_gradients[0];
    const float* sums = frame.sum_blocks(2 * size, [&](size_t begin, size_t end, float* own) {
      thread_local Buffer<float> scratch;
      scratch.resize(size + 2 * width_);
      kernels().dense.cross_gradient(
          stack(frame), frame.inputs[0].row_range(begin, end), dots(frame).row_range(begin, end),
          frame.output_gradient.row_range(begin, end),
          {.input = input.wanted() ? input.matrix.row_range(begin, end) : Matrix{},
           .accumulate = input.accumulate,
           .weights = packed_matrix(own, layers_, width_),
           .biases = packed_matrix(own + size, layers_, width_),
           .scratch = scratch.data()});
    });
    std::copy_n(sums, size, frame.parameter_gradients[0].data);
    std::copy_n(sums + size, size, frame.parameter_gradients[1].data);
  }

 private:
  static CrossStack stack(const Frame& frame) { return {frame.parameters[0], frame.parameters[1]}; }
  Matrix dots(Frame& frame) const {
    return packed_matrix(frame.saved.data(), frame.output.rows, layers_);
  }

  size_t layers_;
  size_t width_;
};

}  // namespace

std::unique_ptr<Layer> make_cross(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<Cross>(settings, only_flat_input(inputs));
}

}  // namespace embertide
