// a * b + c in one pass, for tensors of one shape.

#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class MultiplyAdd final : public Layer {
 public:
  explicit MultiplyAdd(const Shape& input) : Layer(input) {}

  void forward(Frame& frame) const override {
    fill_output(frame, [x = frame.inputs[0], y = frame.inputs[1], z = frame.inputs[2]](
                           size_t r, size_t c) { return x.row(r)[c] * y.row(r)[c] + z.row(r)[c]; });
  }

  void backward(Frame& frame) const override {
    const ConstMatrix g = frame.output_gradient;
    frame.each_block([&](size_t begin, size_t end) {
      // A few rows at a time, so that the gradient is read from memory once.
      for (size_t first = begin; first < end; first += 8) {
        const size_t last = std::min(end, first + 8);
        for (size_t i = 0; i < 3; ++i) {
          const InputGradient& target = frame.input_gradients[i];
          if (!target.wanted()) continue;
          if (i == 2) {
            kernels().dense.copy(g.row_range(first, last), target.matrix.row_range(first, last),
                                 target.accumulate);
          } else {
            fill_rows(target.matrix, first, last, target.accumulate,
                      [g, other = frame.inputs[1 - i]](size_t r, size_t c) {
                        return g.row(r)[c] * other.row(r)[c];
                      });
          }
        }
      }
    });
  }
};

}  // namespace

std::unique_ptr<Layer> make_multiply_add(const Json& /*settings*/, std::span<const Shape> inputs) {
  require_inputs(inputs, 3);
  return std::make_unique<MultiplyAdd>(common_shape(inputs));
}

}  // namespace embertide
