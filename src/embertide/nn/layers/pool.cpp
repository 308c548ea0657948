// Sums or averages each sample's rows of a ragged tensor. A sample with none gets zeros.

#include "embertide/base/error.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

class Pool final : public Layer {
 public:
  Pool(const Json& settings, const Shape& input)
      : Layer({"", input.dims}), mean_(settings["mode"].choice({"sum", "mean"}) == 1) {
    if (input.ragged.empty()) invalid("it takes a ragged input, not ", input.text());
  }

  void forward(Frame& frame) const override {
    each_sample(frame, [&](size_t sample, size_t first, size_t last, float factor) {
      std::fill_n(frame.output.row(sample), frame.output.cols, 0.0F);
      kernels().dense.add_rows(frame.inputs[0].row_range(first, last), &factor, 0,
                               frame.output.row(sample));
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    each_sample(frame, [&](size_t sample, size_t first, size_t last, float factor) {
      kernels().dense.outer({&factor, last - first, 1, 0}, frame.output_gradient.row(sample),
                            input.matrix.row_range(first, last), input.accumulate);
    });
  }

 private:
  void each_sample(const Frame& frame,
                   FunctionRef<void(size_t, size_t, size_t, float)> task) const {
    frame.each_sample([&](size_t sample, size_t first, size_t last) {
      task(sample, first, last, mean_ && last > first ? 1 / static_cast<float>(last - first) : 1);
    });
  }

  bool mean_;
};

}  // namespace

std::unique_ptr<Layer> make_pool(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<Pool>(settings, only_input(inputs));
}

}  // namespace embertide
