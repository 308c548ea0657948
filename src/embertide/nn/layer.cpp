#include "embertide/nn/layer.h"

#include "embertide/base/error.h"

namespace embertide {

const float* Frame::sum_blocks(size_t width, FunctionRef<void(size_t, size_t, float*)> task) {
  const size_t stride = ceil_div(width, 16) * 16;
  scratch.resize((blocks() + 1) * stride);
  const Matrix sums = {scratch.data(), blocks() + 1, width, stride};
  each_block([&](size_t begin, size_t end) {
    float* own = sums.row(begin / block_rows() + 1);
    std::fill_n(own, width, 0.0F);
    task(begin, end, own);
  });
  std::fill_n(sums.data, width, 0.0F);
  kernels().dense.add_rows(sums.row_range(1, sums.rows), nullptr, 0, sums.data);
  return sums.data;
}

const Shape& only_input(std::span<const Shape> inputs) {
  if (inputs.size() != 1) invalid("it takes one input, not ", inputs.size());
  return inputs[0];
}

const Shape& only_flat_input(std::span<const Shape> inputs) {
  const Shape& input = only_input(inputs);
  if (input.dims.size() != 1) invalid("it takes a flat input, not ", input.text(), "; reshape it");
  return input;
}

Activation parse_activation(const Json& name) {
  return static_cast<Activation>(name.choice({"none", "relu", "sigmoid"}));
}

}  // namespace embertide
