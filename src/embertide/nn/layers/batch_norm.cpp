// Standardises each value of a row over the batch in training, and by running statistics otherwise,
// as PyTorch's BatchNorm1d does. A batch of one row or none uses the running statistics too.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

// Each has a value for each column.
struct ColumnMoments {
  static constexpr size_t count = 6;

  ColumnMoments(float* data, size_t width)
      : mean(data),
        variance(mean + width),
        scale(variance + width),
        shift(scale + width),
        level(shift + width),
        tilt(level + width) {}

  float *mean, *variance, *scale, *shift;
  float *level, *tilt;  // the parts of the gradient that go through the mean and the variance
};

struct BatchNorm final : BlockLayer {
  BatchNorm(const Json& settings, Shapes inputs)
      : BlockLayer(only_input(inputs)),
        width(shape().width()),
        least_variance(norm_eps(settings)),
        momentum(static_cast<float>(settings.get("momentum", 0.1).number())),
        affine(settings.get("affine", true).boolean()) {
    if (momentum < 0 || momentum > 1) invalid("momentum must be from 0 to 1, not ", momentum);
  }

  std::vector<ParameterSpec> parameters() const override {
    std::vector<ParameterSpec> specs = {{"mean", 1, width, {}, true},
                                        {"variance", 1, width, {.centre = 1}, true}};
    if (affine)
      specs.insert(specs.end(), {{"weight", 1, width, {.centre = 1}}, {"bias", 1, width, {}}});
    return specs;
  }
  bool needs_whole_batch() const override { return true; }
  size_t saved_width() const override { return ColumnMoments::count * width; }

  void forward(const Block& block) const override {
    const ColumnMoments m(block.saved_once(), width);
    const ConstMatrix x = block.input(0);
    if (by_batch(block)) {
      average(block, m.mean, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c]; });
      average(
          block, m.variance, ET_KERNEL(size_t r, size_t c) {
            return (x.row(r)[c] - m.mean[c]) * (x.row(r)[c] - m.mean[c]);
          });
    } else {
      block.copy(block.parameter(0), {packed_matrix(m.mean, 1, width)});
      block.copy(block.parameter(1), {packed_matrix(m.variance, 1, width)});
    }
    const float eps = least_variance;
    const float* weight = affine ? block.parameter(2).data : nullptr;
    const float* bias = affine ? block.parameter(3).data : nullptr;
    block.each(
        1, width, ET_KERNEL(size_t, size_t c) {
          m.scale[c] = (weight != nullptr ? weight[c] : 1) / ::sqrtf(m.variance[c] + eps);
          m.shift[c] = bias != nullptr ? bias[c] : 0;
        });
    block.fill(
        block.output(), ET_KERNEL(size_t r, size_t c) {
          return (x.row(r)[c] - m.mean[c]) * m.scale[c] + m.shift[c];
        });
  }

  void backward(const Block& block) const override {
    const ColumnMoments m(block.saved_once(), width);
    const ConstMatrix x = block.input(0);
    const ConstMatrix g = block.output_gradient();
    block.sum_columns(
        m.level, width, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c]; },
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * (x.row(r)[c] - m.mean[c]); });
    settle_columns(block, m);
    block.fill(
        block.input_gradient(0), ET_KERNEL(size_t r, size_t c) {
          return m.scale[c] * (g.row(r)[c] - m.level[c] - (x.row(r)[c] - m.mean[c]) * m.tilt[c]);
        });
  }

  // Gives the parameters' gradients, and turns the sums in `level` and `tilt` into a row's share.
  void settle_columns(const Block& block, ColumnMoments m) const {
    const auto rows = static_cast<float>(block.rows());
    const float share = by_batch(block) ? 1 / rows : 0;
    const float unbiased = by_batch(block) ? rows / (rows - 1) : 1;
    const float eps = least_variance;
    const float pace = momentum;
    const float* mean = block.parameter(0).data;
    const float* variance = block.parameter(1).data;
    float* mean_change = block.parameter_gradient(0);
    float* variance_change = block.parameter_gradient(1);
    float* by_weight = affine ? block.parameter_gradient(2) : nullptr;
    float* by_bias = affine ? block.parameter_gradient(3) : nullptr;
    block.each(
        1, width, ET_KERNEL(size_t, size_t c) {
          mean_change[c] = pace * (m.mean[c] - mean[c]);
          variance_change[c] = pace * (m.variance[c] * unbiased - variance[c]);
          if (by_weight != nullptr) by_weight[c] = m.tilt[c] / ::sqrtf(m.variance[c] + eps);
          if (by_bias != nullptr) by_bias[c] = m.level[c];
          m.level[c] *= share;
          m.tilt[c] *= share / (m.variance[c] + eps);
        });
  }

  template <typename Value>
  void average(const Block& block, float* out, const Value& value) const {
    const auto rows = static_cast<float>(block.rows());
    block.sum_columns(out, width, value);
    block.each(1, width, ET_KERNEL(size_t, size_t c) { out[c] /= rows; });
  }

  static bool by_batch(const Block& block) { return block.training() && block.rows() > 1; }

  size_t width;
  float least_variance;
  float momentum;
  bool affine;
};

const LayerTypes batch_norm_types = {{"batch_norm", make<BatchNorm>}};

}  // namespace
}  // namespace embertide
