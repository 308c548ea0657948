// The sum, mean or maximum over one fixed dimension, which goes. A lone one stays, with size 1.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

Shape without_axis(Shape shape, size_t axis) {
  if (axis >= shape.dims.size()) invalid(shape.text(), " has no fixed dimension ", axis);
  shape.dims.erase(shape.dims.begin() + static_cast<std::ptrdiff_t>(axis));
  if (shape.dims.empty()) shape.dims = {1};
  return shape;
}

// The values that make one result are `count`, and `inner` apart.
struct Axis {
  size_t count = 1;
  uint32_t inner = 1;
  bool largest = false;
  float factor = 1;

  ET_INLINE size_t first(size_t result) const {
    const size_t within = inner == 1 ? 0 : static_cast<uint32_t>(result) % inner;
    return (result - within) * count + within;
  }
  // The number of the first of the largest.
  ET_INLINE size_t best(const float* x) const {
    size_t found = 0;
    for (size_t i = 1; i < count; ++i) found = x[i * inner] > x[found * inner] ? i : found;
    return found;
  }
};

struct Reduce final : BlockLayer {
  Reduce(const Json& settings, Shapes inputs)
      : BlockLayer(without_axis(only_input(inputs), settings["axis"].integer())) {
    const size_t mode = settings["mode"].choice({"sum", "mean", "max"});
    const auto dims = std::span(inputs[0].dims).subspan(settings["axis"].integer());
    axis.count = dims[0];
    for (const size_t dim : dims.subspan(1)) axis.inner *= static_cast<uint32_t>(dim);
    if (mode == 1) axis.factor = 1 / static_cast<float>(axis.count);
    axis.largest = mode == 2;
  }

  void forward(const Block& block) const override {
    const Axis a = axis;
    const ConstMatrix x = block.input(0);
    const Matrix y = block.output();
    if (y.cols == 1 && !a.largest)
      return block.sum_rows(
          y, x.cols, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * a.factor; });
    block.each(
        y.rows, y.cols, ET_KERNEL(size_t r, size_t c) {
          const float* run = x.row(r) + a.first(c);
          float total = 0;
          for (size_t i = 0; i < a.count; ++i) total += run[i * a.inner];
          y.row(r)[c] = a.largest ? run[a.best(run) * a.inner] : total * a.factor;
        });
  }

  void backward(const Block& block) const override {
    const Axis a = axis;
    const ConstMatrix x = block.input(0);
    const ConstMatrix g = block.output_gradient();
    const Target target = block.input_gradient(0);
    if (g.cols == 1 && !a.largest)
      return block.fill(target, ET_KERNEL(size_t r, size_t) { return *g.row(r) * a.factor; });
    block.each(
        g.rows, g.cols, ET_KERNEL(size_t r, size_t c) {
          const size_t first = a.first(c);
          const size_t best = a.largest ? a.best(x.row(r) + first) : 0;
          const float gradient = g.row(r)[c] * a.factor;
          for (size_t i = 0; i < a.count; ++i)
            target.put(r, first + i * a.inner, a.largest && i != best ? 0 : gradient);
        });
  }

  Axis axis;
};

const LayerTypes reduce_types = {{"reduce", make<Reduce>}};

}  // namespace
}  // namespace embertide
