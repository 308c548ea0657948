#pragma once

#include "embertide/nn/layer.h"

namespace embertide {

// A layer whose output row is its input rows, one after another.
class SideBySide final : public Layer {
 public:
  SideBySide(Shape shape, std::span<const Shape> inputs) : Layer(std::move(shape)), columns_{0} {
    for (const Shape& input : inputs) columns_.push_back(columns_.back() + input.width());
  }

  std::optional<size_t> column_of_input(size_t input) const override { return columns_[input]; }

  void forward(Frame& frame) const override {
    for (size_t i = 0; i < frame.inputs.size(); ++i) {
      move(frame, frame.inputs[i], share(frame.output, i), false);
    }
  }

  void backward(Frame& frame) const override {
    for (size_t i = 0; i < frame.inputs.size(); ++i) {
      const InputGradient& input = frame.input_gradients[i];
      if (!input.wanted()) continue;
      move(frame, share(frame.output_gradient, i), input.matrix, input.accumulate);
    }
  }

 private:
  Matrix share(Matrix whole, size_t input) const {
    return whole.col_range(columns_[input], columns_[input + 1]);
  }

  static void move(const Frame& frame, ConstMatrix from, Matrix to, bool accumulate) {
    if (from.data == to.data) return;
    frame.each_block([&](size_t begin, size_t end) {
      kernels().dense.copy(from.row_range(begin, end), to.row_range(begin, end), accumulate);
    });
  }

  std::vector<size_t> columns_;
};

}  // namespace embertide
