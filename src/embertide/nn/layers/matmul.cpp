// A matrix product for each row. Either factor may be transposed.

#include <array>

#include "embertide/base/error.h"
#include "embertide/compute/product.h"
#include "embertide/nn/layer.h"

namespace embertide {
namespace {

struct Operand {
  size_t rows, cols;
  bool transposed;

  Factor of(const float* values) const { return {packed_matrix(values, rows, cols), transposed}; }
};

Factor flipped(const Factor& factor) { return {factor.matrix, !factor.transposed}; }

class Matmul final : public Layer {
 public:
  Matmul(Shape shape, const Operand& a, const Operand& b)
      : Layer(std::move(shape)), operands_{a, b} {}

  void forward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        multiply_small(factor(frame, 0, r), factor(frame, 1, r), result(frame.output, r), false);
      }
    });
  }

  void backward(Frame& frame) const override {
    frame.each_block([&](size_t begin, size_t end) {
      for (size_t r = begin; r < end; ++r) {
        const Factor g = {result(frame.output_gradient, r)};
        pass_back(frame, 0, r, g, flipped(factor(frame, 1, r)));
        pass_back(frame, 1, r, flipped(factor(frame, 0, r)), g);
      }
    });
  }

 private:
  Factor factor(const Frame& frame, size_t input, size_t row) const {
    return operands_[input].of(frame.inputs[input].row(row));
  }
  Matrix result(Matrix all, size_t row) const {
    return packed_matrix(all.row(row), shape().dims[0], shape().dims[1]);
  }

  // The gradient of the factor is left times right.
  void pass_back(const Frame& frame, size_t input, size_t row, const Factor& left,
                 const Factor& right) const {
    const InputGradient& target = frame.input_gradients[input];
    if (!target.wanted()) return;
    const auto [rows, cols, transposed] = operands_[input];
    multiply_small(transposed ? flipped(right) : left, transposed ? flipped(left) : right,
                   packed_matrix(target.matrix.row(row), rows, cols), target.accumulate);
  }

  std::array<Operand, 2> operands_;
};

}  // namespace

std::unique_ptr<Layer> make_matmul(const Json& settings, std::span<const Shape> inputs) {
  require_inputs(inputs, 2);
  const auto operand = [&](const Shape& shape, const char* flag) {
    return Operand{shape.dims.front(), shape.dims.back(), settings.get(flag, false).boolean()};
  };
  const Operand a = operand(inputs[0], "transpose_a");
  const Operand b = operand(inputs[1], "transpose_b");
  if (inputs[0].dims.size() != 2 || inputs[1].dims.size() != 2 ||
      inputs[0].ragged != inputs[1].ragged || a.of(nullptr).cols() != b.of(nullptr).rows()) {
    invalid("it cannot multiply ", inputs[0].text(), a.transposed ? " transposed" : "", " by ",
            inputs[1].text(), b.transposed ? " transposed" : "");
  }
  return std::make_unique<Matmul>(
      Shape{inputs[0].ragged, {a.of(nullptr).rows(), b.of(nullptr).cols()}}, a, b);
}

}  // namespace embertide
