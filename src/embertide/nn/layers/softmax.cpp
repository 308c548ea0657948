// Over the last fixed dimension.

#include "embertide/compute/softmax.h"

#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class Softmax final : public Layer {
 public:
  explicit Softmax(const Shape& input) : Layer(input), size_(input.dims.back()) {}

  void forward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        for (size_t c = 0; c < frame.output.cols; c += size_) {
          softmax(frame.inputs[0].row(r) + c, 1, size_, frame.output.row(r) + c);
        }
      }
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        for (size_t c = 0; c < frame.output.cols; c += size_) {
          softmax_gradient(frame.output.row(r) + c, size_, frame.output_gradient.row(r) + c);
        }
      }
      kernels().dense.copy(frame.output_gradient.row_range(begin, end),
                           input.matrix.row_range(begin, end), input.accumulate);
    });
  }

 private:
  size_t size_;
};

}  // namespace

std::unique_ptr<Layer> make_softmax(const Json& /*settings*/, std::span<const Shape> inputs) {
  return std::make_unique<Softmax>(only_input(inputs));
}

}  // namespace embertide
