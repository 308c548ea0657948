// Standardises all values of each row, then applies a learned weight and bias to each.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

// What is saved for each row.
struct RowMoments {
  // The last two are the parts of the gradient that go through the mean and the variance.
  enum Column : uint8_t { mean, scale, level, tilt, count };

  Matrix column(Column which) const { return saved.col_range(which, which + 1U); }
  ET_INLINE float& of(size_t r, Column which) const { return saved.row(r)[which]; }
  ET_INLINE float centred(size_t r, size_t c) const { return x.row(r)[c] - of(r, mean); }
  ET_INLINE float standard(size_t r, size_t c) const { return centred(r, c) * of(r, scale); }

  ConstMatrix x;
  Matrix saved;
};

struct LayerNorm final : BlockLayer {
  using M = RowMoments;

  LayerNorm(const Json& settings, Shapes inputs)
      : BlockLayer(only_input(inputs)),
        width(shape().width()),
        least_variance(norm_eps(settings)) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"weight", 1, width, {.centre = 1}}, {"bias", 1, width, {}}};
  }
  size_t saved_width() const override { return M::count; }

  void forward(const Block& block) const override {
    const M m = {block.input(0), block.saved()};
    const auto size = static_cast<float>(width);
    const float eps = least_variance;
    const float* weight = block.parameter(0).data;
    const float* bias = block.parameter(1).data;
    block.sum_terms(
        {m.column(M::mean)}, FixedTerms{width},
        ET_KERNEL(size_t r, size_t c, size_t) { return m.x.row(r)[c]; });
    block.each(m.x.rows, 1, ET_KERNEL(size_t r, size_t) { m.of(r, M::mean) /= size; });
    block.sum_rows(
        m.column(M::scale), width,
        ET_KERNEL(size_t r, size_t c) { return m.centred(r, c) * m.centred(r, c); });
    block.each(
        m.x.rows, 1, ET_KERNEL(size_t r, size_t) {
          m.of(r, M::scale) = 1 / ::sqrtf(m.of(r, M::scale) / size + eps);
        });
    block.fill(
        block.output(),
        ET_KERNEL(size_t r, size_t c) { return m.standard(r, c) * weight[c] + bias[c]; });
  }

  void backward(const Block& block) const override {
    const M m = {block.input(0), block.saved()};
    const ConstMatrix g = block.output_gradient();
    block.sum_columns(
        block.parameter_gradient(0), width,
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * m.standard(r, c); });
    block.sum_columns(
        block.parameter_gradient(1), width, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c]; });
    if (!block.input_gradient(0).wanted()) return;
    const auto size = static_cast<float>(width);
    const float* weight = block.parameter(0).data;
    block.sum_rows(
        m.column(M::level), width,
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * weight[c]; });
    block.sum_rows(
        m.column(M::tilt), width,
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * weight[c] * m.standard(r, c); });
    block.each(
        g.rows, 2, ET_KERNEL(size_t r, size_t i) { m.of(r, i == 0 ? M::level : M::tilt) /= size; });
    block.fill(
        block.input_gradient(0), ET_KERNEL(size_t r, size_t c) {
          return m.of(r, M::scale) * (g.row(r)[c] * weight[c] - m.of(r, M::level) -
                                      m.standard(r, c) * m.of(r, M::tilt));
        });
  }

  size_t width;
  float least_variance;
};

const LayerTypes layer_norm_types = {{"layer_norm", make<LayerNorm>}};

}  // namespace
}  // namespace embertide
