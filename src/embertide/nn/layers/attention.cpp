// Sums each sample's rows of ragged values, weighted by their scores or by the softmax of those.
// A ragged tensor has no padding, so there is nothing to mask. A sample with no rows gets zeros.

#include "embertide/base/error.h"
#include "embertide/compute/softmax.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

class Attention final : public Layer {
 public:
  Attention(const Json& settings, const Shape& values)
      : Layer({"", values.dims}), softmax_(settings.get("softmax", true).boolean()) {}

  void forward(Frame& frame) const override {
    const ConstMatrix scores = frame.inputs[0];
    frame.saved.resize(scores.rows);
    frame.each_sample([&](size_t sample, size_t first, size_t last) {
      float* weights = frame.saved.data() + first;
      for (size_t i = first; i < last; ++i) frame.saved[i] = *scores.row(i);
      if (softmax_) softmax(scores.row(first), scores.stride, last - first, weights);
      std::fill_n(frame.output.row(sample), frame.output.cols, 0.0F);
      kernels().dense.add_rows(frame.inputs[1].row_range(first, last), weights, 1,
                               frame.output.row(sample));
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& scores = frame.input_gradients[0];
    const InputGradient& values = frame.input_gradients[1];
    frame.scratch.resize(frame.saved.size());
    frame.each_sample([&](size_t sample, size_t first, size_t last) {
      const float* gradient = frame.output_gradient.row(sample);
      const ConstMatrix weights = packed_matrix(frame.saved.data() + first, last - first, 1);
      if (scores.wanted()) {
        const Matrix slopes = packed_matrix(frame.scratch.data() + first, last - first, 1);
        kernels().dense.dot_rows(frame.inputs[1].row_range(first, last), gradient, slopes);
        if (softmax_) softmax_gradient(weights.data, weights.rows, slopes.data);
        kernels().dense.copy(slopes, scores.matrix.row_range(first, last), scores.accumulate);
      }
      if (values.wanted()) {
        kernels().dense.outer(weights, gradient, values.matrix.row_range(first, last),
                              values.accumulate);
      }
    });
  }

 private:
  bool softmax_;
};

}  // namespace

std::unique_ptr<Layer> make_attention(const Json& settings, std::span<const Shape> inputs) {
  require_inputs(inputs, 2);
  if (inputs[0].ragged.empty() || inputs[0].ragged != inputs[1].ragged || inputs[0].width() != 1) {
    invalid("it takes one score for each row of ragged values, not ", inputs[0].text(), " and ",
            inputs[1].text());
  }
  return std::make_unique<Attention>(settings, inputs[1]);
}

}  // namespace embertide
