// A matrix product for each row. Either factor may be transposed.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct FactorShape {
  size_t rows, cols;
  bool transposed;

  RowFactors in(ConstMatrix all) const { return {all, rows, cols, transposed}; }
};

struct Matmul final : BlockLayer {
  Matmul(const Shape& shape, const FactorShape& left, const FactorShape& right)
      : BlockLayer(shape), a(left), b(right) {}

  size_t most_rows() const override { return 4; }

  void forward(const Block& block) const override {
    block.multiply_rows(a.in(block.input(0)), b.in(block.input(1)), {block.output()});
  }

  void backward(const Block& block) const override {
    const RowFactors g(block.output_gradient(), shape().dims[0], shape().dims[1]);
    pass_back(block, 0, g, b.in(block.input(1)).turned());
    pass_back(block, 1, a.in(block.input(0)).turned(), g);
  }

  // The gradient of the factor is left times right.
  void pass_back(const Block& block, size_t input, const RowFactors& left,
                 const RowFactors& right) const {
    const bool transposed = (input == 0 ? a : b).transposed;
    block.multiply_rows(transposed ? right.turned() : left, transposed ? left.turned() : right,
                        block.input_gradient(input));
  }

  FactorShape a, b;
};

std::unique_ptr<BlockLayer> make_matmul(const Json& settings, Shapes inputs) {
  require_inputs(inputs, 2);
  const auto factor = [&](const Shape& shape, const char* flag) {
    return FactorShape{shape.dims.front(), shape.dims.back(), settings.get(flag, false).boolean()};
  };
  const FactorShape a = factor(inputs[0], "transpose_a");
  const FactorShape b = factor(inputs[1], "transpose_b");
  const Factor left = a.in({}).first;
  const Factor right = b.in({}).first;
  if (inputs[0].dims.size() != 2 || inputs[1].dims.size() != 2 ||
      inputs[0].ragged != inputs[1].ragged || left.cols() != right.rows()) {
    invalid("it cannot multiply ", inputs[0].text(), a.transposed ? " transposed" : "", " by ",
            inputs[1].text(), b.transposed ? " transposed" : "");
  }
  return std::make_unique<Matmul>(Shape{inputs[0].ragged, {left.rows(), right.cols()}}, a, b);
}

const LayerTypes matmul_types = {{"matmul", make_matmul}};

}  // namespace
}  // namespace embertide
