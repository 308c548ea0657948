// A factorisation machine's second-order term: the sum of the dot products of all pairs of a row's
// vectors, which is half of (the square of their sum, less the sum of their squares).

#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class Fm final : public Layer {
 public:
  explicit Fm(const Shape& input)
      : Layer({input.ragged, {1}}), count_(input.dims[0]), dim_(input.dims[1]) {}

  void forward(Frame& frame) const override {
    frame.saved.assign(frame.output.rows * dim_, 0);
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        const ConstMatrix x = frame.inputs[0].row_range(r, r + 1);
        float* sum = &frame.saved[r * dim_];
        kernels().dense.add_rows(packed_matrix(x.data, count_, dim_), nullptr, 0, sum);
        float square_of_sum = 0;
        float squares = 0;
        kernels().dense.dot_rows(packed_matrix(sum, 1, dim_), sum,
                                 packed_matrix(&square_of_sum, 1, 1));
        kernels().dense.dot_rows(x, x.data, packed_matrix(&squares, 1, 1));
        *frame.output.row(r) = (square_of_sum - squares) / 2;
      }
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        fill_rows(packed_matrix(input.matrix.row(r), count_, dim_), 0, count_, input.accumulate,
                  [g = *frame.output_gradient.row(r), sum = &frame.saved[r * dim_],
                   x = packed_matrix(frame.inputs[0].row(r), count_, dim_)](size_t i, size_t k) {
                    return g * (sum[k] - x.row(i)[k]);
                  });
      }
    });
  }

 private:
  size_t count_;
  size_t dim_;
};

}  // namespace

std::unique_ptr<Layer> make_fm(const Json& /*settings*/, std::span<const Shape> inputs) {
  return std::make_unique<Fm>(only_vectors_input(inputs));
}

}  // namespace embertide
