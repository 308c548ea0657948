// The sum, mean or maximum over one fixed dimension, which goes. A lone one stays, with size 1.

#include "embertide/base/error.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

enum Mode : uint8_t { sum, mean, max };

Shape without_axis(Shape shape, size_t axis) {
  if (axis >= shape.dims.size()) invalid(shape.text(), " has no fixed dimension ", axis);
  shape.dims.erase(shape.dims.begin() + static_cast<std::ptrdiff_t>(axis));
  if (shape.dims.empty()) shape.dims = {1};
  return shape;
}

class Reduce final : public Layer {
 public:
  Reduce(size_t mode, size_t axis, const Shape& input)
      : Layer(without_axis(input, axis)), mode_(mode), count_(input.dims[axis]) {
    for (const size_t dim : std::span(input.dims).subspan(axis + 1)) inner_ *= dim;
    if (mode == mean) factor_ = 1 / static_cast<float>(count_);
    if (mode != max && shape().width() == 1) factors_.assign(count_, factor_);
  }

  void forward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      if (!factors_.empty()) {
        return kernels().dense.dot_rows(frame.inputs[0].row_range(begin, end), factors_.data(),
                                        frame.output.row_range(begin, end));
      }
      each_run(frame, begin, end, [&](size_t r, size_t c, size_t first) {
        const float* x = frame.inputs[0].row(r) + first;
        float total = 0;
        for (size_t i = 0; i < count_; ++i) total += x[i * inner_];
        frame.output.row(r)[c] = mode_ == max ? x[largest(x)] : total * factor_;
      });
    });
  }

  void backward(Frame& frame) const override {
    const InputGradient& input = frame.input_gradients[0];
    frame.each_block([&](size_t begin, size_t end) {
      if (!factors_.empty()) {
        return kernels().dense.outer(frame.output_gradient.row_range(begin, end), factors_.data(),
                                     input.matrix.row_range(begin, end), input.accumulate);
      }
      start_gradient(input, begin, end);
      each_run(frame, begin, end, [&](size_t r, size_t c, size_t first) {
        float* target = input.matrix.row(r) + first;
        const float gradient = frame.output_gradient.row(r)[c] * factor_;
        if (mode_ == max) {
          target[largest(frame.inputs[0].row(r) + first)] += gradient;
        } else {
          for (size_t i = 0; i < count_; ++i) target[i * inner_] += gradient;
        }
      });
    });
  }

 private:
  // Calls `visit` with each value of the output, and the place of its first input.
  template <typename Visit>
  void each_run(const Frame& frame, size_t begin, size_t end, const Visit& visit) const {
    for (size_t r = begin; r < end; ++r) {
      for (size_t c = 0; c < frame.output.cols; c += inner_) {
        for (size_t i = 0; i < inner_; ++i) visit(r, c + i, c * count_ + i);
      }
    }
  }

  // The place of the first of the largest.
  size_t largest(const float* x) const {
    size_t best = 0;
    for (size_t at = inner_; at < count_ * inner_; at += inner_) best = x[at] > x[best] ? at : best;
    return best;
  }

  size_t mode_;
  size_t count_;
  size_t inner_ = 1;
  float factor_ = 1;
  std::vector<float> factors_;  // if the result is one dot product with these
};

}  // namespace

std::unique_ptr<Layer> make_reduce(const Json& settings, std::span<const Shape> inputs) {
  return std::make_unique<Reduce>(settings["mode"].choice({"sum", "mean", "max"}),
                                  settings["axis"].integer(), only_input(inputs));
}

}  // namespace embertide
