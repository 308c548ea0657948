// Takes the range [begin, end) of the first fixed dimension.

#include "embertide/base/error.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class Slice final : public Layer {
 public:
  Slice(Shape shape, size_t first) : Layer(std::move(shape)), first_(first) {}

  void forward(Frame& frame) const override {
    const ConstMatrix taken = frame.inputs[0].col_range(first_, first_ + frame.output.cols);
    frame.each_block([&](size_t begin, size_t end) {
      kernels().dense.copy(taken.row_range(begin, end), frame.output.row_range(begin, end), false);
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      const Matrix whole = input.matrix.row_range(begin, end);
      for (size_t row = 0; row < whole.rows && !input.accumulate; ++row) {
        std::fill_n(whole.row(row), whole.cols, 0.0F);
      }
      kernels().dense.copy(frame.output_gradient.row_range(begin, end),
                           whole.col_range(first_, first_ + frame.output.cols), true);
    });
  }

 private:
  size_t first_;  // in values
};

}  // namespace

std::unique_ptr<Layer> make_slice(const Json& settings, std::span<const Shape> inputs) {
  const Shape& input = only_input(inputs);
  const size_t begin = settings["begin"].integer();
  const size_t end = settings["end"].integer();
  if (begin >= end || end > input.dims[0]) {
    invalid("it cannot take [", begin, ", ", end, ") of ", input.text());
  }
  Shape shape = input;
  shape.dims[0] = end - begin;
  return std::make_unique<Slice>(shape, begin * (input.width() / input.dims[0]));
}

}  // namespace embertide
