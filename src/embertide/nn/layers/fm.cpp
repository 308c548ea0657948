// A factorisation machine's second-order term: the sum of the dot products of all pairs of a row's
// vectors.

#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class Fm final : public Layer {
 public:
  explicit Fm(const Shape& input) : Layer({input.ragged, {1}}), dim_(input.dims[1]) {}

  void forward(Frame& frame) const override {
    frame.saved.resize(frame.output.rows * dim_);
    frame.each_block([&](size_t begin, size_t end) {
      kernels().dense.pair_sum(frame.inputs[0].row_range(begin, end), sums(frame, begin, end),
                               frame.output.row_range(begin, end));
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      kernels().dense.pair_sum_gradient(frame.inputs[0].row_range(begin, end),
                                        sums(frame, begin, end),
                                        frame.output_gradient.row_range(begin, end),
                                        input.matrix.row_range(begin, end), input.accumulate);
    });
  }

 private:
  Matrix sums(Frame& frame, size_t begin, size_t end) const {
    return packed_matrix(frame.saved.data() + begin * dim_, end - begin, dim_);
  }

  size_t dim_;
};

}  // namespace

std::unique_ptr<Layer> make_fm(const Json& /*settings*/, std::span<const Shape> inputs) {
  return std::make_unique<Fm>(only_vectors_input(inputs));
}

}  // namespace embertide
