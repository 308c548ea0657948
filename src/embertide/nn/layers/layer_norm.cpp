// Standardises all values of each row, then applies a learned weight and bias to each.

#include <cmath>
#include <numeric>

#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class LayerNorm final : public Layer {
 public:
  LayerNorm(const Json& settings, const Shape& input)
      : Layer(input), width_(input.width()), eps_(norm_eps(settings)) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"weight", 1, width_, {.centre = 1}}, {"bias", 1, width_, {}}};
  }

  void forward(Frame& frame) const override {
    frame.saved.resize(frame.output.rows * (width_ + 1));
    const Matrix z = standardised(frame);
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        const float* x = frame.inputs[0].row(r);
        const float mean = std::accumulate(x, x + width_, 0.0F) / size();
        for (size_t c = 0; c < width_; ++c) z.row(r)[c] = x[c] - mean;
        const float scale = z.row(r)[width_] =
            1 / std::sqrt(dot(z.row(r), z.row(r)) / size() + eps_);
        for (size_t c = 0; c < width_; ++c) z.row(r)[c] *= scale;
      }
      fill_rows(frame.output, begin, end, false,
                [z, weight = frame.parameters[0].data, bias = frame.parameters[1].data](
                    size_t r, size_t c) { return z.row(r)[c] * weight[c] + bias[c]; });
    });
  }

  void backward(Frame& frame) const override {
    const ConstMatrix z = standardised(frame);
    const Matrix g = frame.output_gradient;
    sum_into(frame, 0, [=](size_t r, size_t c) { return g.row(r)[c] * z.row(r)[c]; });
    sum_into(frame, 1, [=](size_t r, size_t c) { return g.row(r)[c]; });
    const InputGradient& input = frame.input_gradients[0];
    if (!input.wanted()) return;
    const float* weight = frame.parameters[0].data;
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        const float level = dot(g.row(row), weight) / size();
        for (size_t c = 0; c < width_; ++c) g.row(row)[c] *= weight[c];
        const float tilt = dot(g.row(row), z.row(row)) / size();
        fill_rows(input.matrix, row, row + 1, input.accumulate,
                  [=, scale = z.row(row)[width_]](size_t r, size_t c) {
                    return scale * (g.row(r)[c] - level - z.row(r)[c] * tilt);
                  });
      }
    });
  }

 private:
  float size() const { return static_cast<float>(width_); }
  float dot(const float* a, const float* b) const {
    float result = 0;
    kernels().dense.dot_rows(packed_matrix(a, 1, width_), b, packed_matrix(&result, 1, 1));
    return result;
  }
  // Each row is followed by its scale.
  Matrix standardised(Frame& frame) const {
    return {frame.saved.data(), frame.output.rows, width_, width_ + 1};
  }

  size_t width_;
  float eps_;
};

}  // namespace

std::unique_ptr<Layer> make_layer_norm(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<LayerNorm>(settings, only_input(inputs));
}

}  // namespace embertide
