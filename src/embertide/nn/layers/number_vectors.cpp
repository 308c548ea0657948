// Gives each value of a row a learned vector, times that value.

#include <cmath>

#include "embertide/compute/initializer.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class NumberVectors final : public Layer {
 public:
  NumberVectors(size_t dim, const Shape& input)
      : Layer({input.ragged, {input.width(), dim}}), count_(input.width()), dim_(dim) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"weight", count_, dim_, symmetric_uniform(1 / std::sqrt(static_cast<float>(count_)))}};
  }

  void forward(Frame& frame) const override {
    fill_output(frame, [x = frame.inputs[0], w = frame.parameters[0].data, dim = dim_](
                           size_t r, size_t c) { return x.row(r)[c / dim] * w[c]; });
  }

  void backward(Frame& frame) const override {
    const ConstMatrix g = frame.output_gradient;
    const float* sums =
        sum_columns(frame, g.cols, [g, x = frame.inputs[0], dim = dim_](size_t r, size_t c) {
          return x.row(r)[c / dim] * g.row(r)[c];
        });
    std::copy_n(sums, g.cols, frame.parameter_gradients[0].data);
    fill_gradient(frame, 0, [g, w = frame.parameters[0]](size_t r, size_t c) {
      float total = 0;
      for (size_t k = 0; k < w.cols; ++k) total += g.row(r)[c * w.cols + k] * w.row(c)[k];
      return total;
    });
  }

 private:
  size_t count_;
  size_t dim_;
};

}  // namespace

std::unique_ptr<Layer> make_number_vectors(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<NumberVectors>(settings["dim"].integer(1, Shape::max_width),
                                         only_flat_input(inputs));
}

}  // namespace embertide
