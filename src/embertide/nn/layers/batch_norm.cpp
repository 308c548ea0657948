// Standardises each value of a row over the batch in training, and by running statistics otherwise,
// as PyTorch's BatchNorm1d does. A batch of one row or none uses the running statistics too.

#include <cmath>

#include "embertide/base/error.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class BatchNorm final : public Layer {
 public:
  BatchNorm(const Json& settings, const Shape& input)
      : Layer(input),
        width_(input.width()),
        eps_(norm_eps(settings)),
        momentum_(static_cast<float>(settings.get("momentum", 0.1).number())),
        affine_(settings.get("affine", true).boolean()) {
    if (momentum_ < 0 || momentum_ > 1) invalid("momentum must be from 0 to 1, not ", momentum_);
  }

  std::vector<ParameterSpec> parameters() const override {
    std::vector<ParameterSpec> specs = {{"mean", 1, width_, {}, true},
                                        {"variance", 1, width_, {.centre = 1}, true}};
    if (affine_)
      specs.insert(specs.end(), {{"weight", 1, width_, {.centre = 1}}, {"bias", 1, width_, {}}});
    return specs;
  }

  void forward(Frame& frame) const override {
    frame.saved.resize(saved_rows * width_);
    const Saved s(frame.saved.data(), width_);
    if (by_batch(frame)) {
      measure(frame, s);
    } else {
      std::copy_n(frame.parameters[0].data, width_, s.mean);
      std::copy_n(frame.parameters[1].data, width_, s.variance);
    }
    for (size_t c = 0; c < width_; ++c) {
      s.scale[c] = (affine_ ? frame.parameters[2].data[c] : 1) / std::sqrt(s.variance[c] + eps_);
      s.shift[c] = affine_ ? frame.parameters[3].data[c] : 0;
    }
    fill_output(frame, [s, x = frame.inputs[0]](size_t r, size_t c) {
      return (x.row(r)[c] - s.mean[c]) * s.scale[c] + s.shift[c];
    });
  }

  void backward(Frame& frame) const override {
    const Saved s(frame.saved.data(), width_);
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    const float* sums = frame.sum_blocks(2 * width_, [&](size_t begin, size_t end, float* own) {
      kernels().dense.add_rows(g.row_range(begin, end), nullptr, 0, own);
      add_columns(own + width_, width_, begin, end,
                  [=](size_t r, size_t c) { return g.row(r)[c] * (x.row(r)[c] - s.mean[c]); });
    });
    std::copy_n(sums, width_, s.level);
    std::copy_n(sums + width_, width_, s.tilt);

    const auto rows = static_cast<float>(x.rows);
    const float share = by_batch(frame) ? 1 / rows : 0;
    const float unbiased = by_batch(frame) ? rows / (rows - 1) : 1;
    for (size_t c = 0; c < width_; ++c) {
      frame.parameter_gradients[0].data[c] = momentum_ * (s.mean[c] - frame.parameters[0].data[c]);
      frame.parameter_gradients[1].data[c] =
          momentum_ * (s.variance[c] * unbiased - frame.parameters[1].data[c]);
      if (affine_) {
        frame.parameter_gradients[2].data[c] = s.tilt[c] / std::sqrt(s.variance[c] + eps_);
        frame.parameter_gradients[3].data[c] = s.level[c];
      }
      s.level[c] *= share;
      s.tilt[c] *= share / (s.variance[c] + eps_);
    }
    fill_gradient(frame, 0, [=](size_t r, size_t c) {
      return s.scale[c] * (g.row(r)[c] - s.level[c] - (x.row(r)[c] - s.mean[c]) * s.tilt[c]);
    });
  }

 private:
  static constexpr size_t saved_rows = 6;

  struct Saved {
    Saved(float* data, size_t width)
        : mean(data),
          variance(mean + width),
          scale(variance + width),
          shift(scale + width),
          level(shift + width),
          tilt(level + width) {}

    float *mean, *variance, *scale, *shift;
    float *level, *tilt;  // the parts of the gradient that go through the mean and the variance
  };

  static bool by_batch(const Frame& frame) { return frame.training && frame.output.rows > 1; }

  void measure(Frame& frame, const Saved& s) const {
    const ConstMatrix x = frame.inputs[0];
    const auto mean_of = [rows = static_cast<float>(x.rows)](float sum) { return sum / rows; };
    const float* sums = sum_columns(frame, width_, [x](size_t r, size_t c) { return x.row(r)[c]; });
    std::transform(sums, sums + width_, s.mean, mean_of);
    sums = sum_columns(frame, width_, [=](size_t r, size_t c) {
      return (x.row(r)[c] - s.mean[c]) * (x.row(r)[c] - s.mean[c]);
    });
    std::transform(sums, sums + width_, s.variance, mean_of);
  }

  size_t width_;
  float eps_;
  float momentum_;
  bool affine_;
};

}  // namespace

std::unique_ptr<Layer> make_batch_norm(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<BatchNorm>(settings, only_input(inputs));
}

}  // namespace embertide
