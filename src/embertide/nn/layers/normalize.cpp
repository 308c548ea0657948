// Divides each row by the root of its sum of squares plus eps, so that zeros stay zeros.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Normalize final : BlockLayer {
  Normalize(const Json& settings, Shapes inputs)
      : BlockLayer(only_input(inputs)), least_square(norm_eps(settings)) {}

  size_t saved_width() const override { return 1; }  // the row's factor

  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const float eps = least_square;
    float* factors = block.saved().data;
    block.sum_rows(
        block.saved(), x.cols, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * x.row(r)[c]; });
    block.each(
        x.rows, 1, ET_KERNEL(size_t r, size_t) { factors[r] = 1 / ::sqrtf(factors[r] + eps); });
    block.fill(block.output(), ET_KERNEL(size_t r, size_t c) { return factors[r] * x.row(r)[c]; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix y = block.output();
    const ConstMatrix g = block.output_gradient();
    const float* factors = block.saved().data;
    const Matrix along = block.scratch(g.rows, 1);
    block.sum_rows(
        along, g.cols, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * y.row(r)[c]; });
    block.fill(
        block.input_gradient(0), ET_KERNEL(size_t r, size_t c) {
          return factors[r] * (g.row(r)[c] - along.data[r] * y.row(r)[c]);
        });
  }

  float least_square;
};

const LayerTypes normalize_types = {{"normalize", make<Normalize>}};

}  // namespace
}  // namespace embertide
