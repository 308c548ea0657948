// The cross network of DCN (Wang et al., 2017): `layers` times x = x0 (x . w) + b + x.

#include "embertide/base/memory.h"
#include "embertide/compute/initializer.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

// Gives a value of one layer's output, and stores it in `next`, which may be that layer's input.
struct CrossStep {
  CrossStep(const Block& block, size_t layer, Matrix out)
      : first(block.input(0)),
        x(layer == 0 ? first : ConstMatrix(out)),
        dot(block.saved().col_range(layer, layer + 1)),
        bias(block.parameter(1).row(layer)),
        next(out) {}

  ET_INLINE float operator()(size_t r, size_t c) const {
    return next.row(r)[c] = first.row(r)[c] * *dot.row(r) + bias[c] + x.row(r)[c];
  }

  ConstMatrix first, x, dot;
  const float* bias;
  Matrix next;
};

// A sum meets each value once, so the sums here also carry the values from layer to layer.
struct Cross final : BlockLayer {
  Cross(const Json& settings, Shapes inputs)
      : BlockLayer(only_flat_input(inputs)),
        layers(settings["layers"].integer(1, 64)),
        width(shape().width()) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"weight", layers, width, symmetric_uniform(1 / std::sqrt(static_cast<float>(width)))},
            {"bias", layers, width, {}}};
  }
  size_t saved_width() const override { return layers; }  // each one's x . w
  size_t most_rows() const override { return ceil_div(1536, width); }

  void forward(const Block& block) const override {
    const ConstMatrix first = block.input(0);
    const ConstMatrix w = block.parameter(0);
    block.sum_rows(
        block.saved().col_range(0, 1), width,
        ET_KERNEL(size_t r, size_t c) { return first.row(r)[c] * w.data[c]; });
    for (size_t layer = 1; layer < layers; ++layer) {
      const CrossStep x(block, layer - 1, block.output());
      block.sum_rows(
          block.saved().col_range(layer, layer + 1), width,
          ET_KERNEL(size_t r, size_t c) { return x(r, c) * w.row(layer)[c]; });
    }
    block.fill(block.output(), CrossStep(block, layers - 1, block.output()));
  }

  void backward(const Block& block) const override {
    const ConstMatrix first = block.input(0);
    const Matrix g = block.output_gradient();
    const Matrix room = block.scratch(g.rows, round_up(width + layers, 16));
    const Matrix direct = room.col_range(0, width);  // what reaches x0 as the factor of each layer
    const Matrix slopes = room.col_range(width, width + layers);  // the gradient of each x . w
    block.fill(direct, ET_KERNEL(size_t, size_t) { return 0.0F; });
    for (size_t layer = layers; layer-- > 0;) {
      const ConstMatrix dot = block.saved().col_range(layer, layer + 1);
      const Matrix slope = slopes.col_range(layer, layer + 1);
      const float* weight = block.parameter(0).row(layer);
      block.sum_rows(
          slope, width, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * first.row(r)[c]; });
      block.sum_columns(
          block.parameter_gradient(1) + layer * width, width, ET_KERNEL(size_t r, size_t c) {
            const float own = g.row(r)[c];
            direct.row(r)[c] += *dot.row(r) * own;
            g.row(r)[c] = own + *slope.row(r) * weight[c];
            return own;
          });
    }
    block.fill(
        block.input_gradient(0),
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] + direct.row(r)[c]; });

    // Recomputes each layer's input, which is cheaper than storing and reading it.
    block.sum_columns(
        block.parameter_gradient(0), width,
        ET_KERNEL(size_t r, size_t c) { return *slopes.row(r) * first.row(r)[c]; });
    for (size_t layer = 1; layer < layers; ++layer) {
      const CrossStep x(block, layer - 1, direct);
      block.sum_columns(
          block.parameter_gradient(0) + layer * width, width,
          ET_KERNEL(size_t r, size_t c) { return slopes.row(r)[layer] * x(r, c); });
    }
  }

  size_t layers;
  size_t width;
};

const LayerTypes cross_types = {{"cross", make<Cross>}};

}  // namespace
}  // namespace embertide
