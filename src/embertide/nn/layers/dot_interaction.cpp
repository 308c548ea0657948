// DLRM's interaction: the dot product of each pair of a row's vectors, in the order (1, 0), (2, 0),
// (2, 1) and so on.

#include "embertide/base/error.h"
#include "embertide/compute/product.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class DotInteraction final : public Layer {
 public:
  explicit DotInteraction(const Shape& input)
      : Layer({input.ragged, {input.dims[0] * (input.dims[0] - 1) / 2}}),
        count_(input.dims[0]),
        dim_(input.dims[1]) {}

  void forward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      // Padded to whole vectors, which is cheaper than a ragged edge.
      const size_t padded = round_up(count_, 16);
      std::vector<float> scratch((dim_ + count_) * padded);
      const Matrix columns = packed_matrix(scratch.data(), dim_, padded);
      const Matrix dots = packed_matrix(columns.row(dim_), count_, padded);
      for (size_t r = begin; r < end; ++r) {
        const ConstMatrix x = packed_matrix(frame.inputs[0].row(r), count_, dim_);
        for (size_t i = 0; i < count_; ++i) {
          for (size_t k = 0; k < dim_; ++k) columns.row(k)[i] = x.row(i)[k];
        }
        for (size_t first = 0; first < count_; first += 16) {
          multiply_small({x.row_range(first, count_)}, {columns.col_range(first, first + 16)},
                         dots.row_range(first, count_).col_range(first, first + 16), false);
        }
        float* out = frame.output.row(r);
        for (size_t i = 1; i < count_; ++i) out = std::copy_n(dots.row(i), i, out);
      }
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      std::vector<float> scratch(count_ * count_);
      const Matrix pairs = packed_matrix(scratch.data(), count_, count_);
      for (size_t r = begin; r < end; ++r) {
        const float* gradient = frame.output_gradient.row(r);
        for (size_t i = 1; i < count_; ++i) {
          for (size_t j = 0; j < i; ++j) pairs.row(i)[j] = pairs.row(j)[i] = *gradient++;
        }
        multiply_small({pairs}, {packed_matrix(frame.inputs[0].row(r), count_, dim_)},
                       packed_matrix(input.matrix.row(r), count_, dim_), input.accumulate);
      }
    });
  }

 private:
  size_t count_;
  size_t dim_;
};

}  // namespace

std::unique_ptr<Layer> make_dot_interaction(const Json& /*settings*/,
                                            std::span<const Shape> inputs) {
  const Shape& input = only_vectors_input(inputs);
  if (input.dims[0] < 2) invalid("it takes two vectors or more, not ", input.text());
  return std::make_unique<DotInteraction>(input);
}

}  // namespace embertide
