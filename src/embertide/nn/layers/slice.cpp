// Takes the range [begin, end) of the first fixed dimension.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

Shape sliced(const Shape& input, size_t begin, size_t end) {
  if (begin >= end || end > input.dims[0]) {
    invalid("it cannot take [", begin, ", ", end, ") of ", input.text());
  }
  Shape shape = input;
  shape.dims[0] = end - begin;
  return shape;
}

struct Slice final : BlockLayer {
  Slice(const Json& settings, Shapes inputs)
      : BlockLayer(
            sliced(only_input(inputs), settings["begin"].integer(), settings["end"].integer())),
        begin(settings["begin"].integer() * (shape().width() / shape().dims[0])),
        end(begin + shape().width()) {}

  void forward(const Block& block) const override {
    block.copy(block.input(0).col_range(begin, end), {block.output()});
  }

  void backward(const Block& block) const override {
    const Target whole = block.input_gradient(0);
    if (!whole.accumulate) block.fill(whole.matrix, ET_KERNEL(size_t, size_t) { return 0.0F; });
    block.copy(block.output_gradient(), {whole.matrix.col_range(begin, end), true});
  }

  size_t begin, end;  // in values
};

const LayerTypes slice_types = {{"slice", make<Slice>}};

}  // namespace
}  // namespace embertide
