#include "embertide/nn/layer.h"

#include "embertide/base/error.h"

namespace embertide {

const float* Frame::sum_blocks(size_t width, FunctionRef<void(size_t, size_t, float*)> task) {
  const size_t stride = round_up(width, 16);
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

void Frame::each_sample(FunctionRef<void(size_t, size_t, size_t)> task) const {
  threads->run_ranges(offsets.size() - 1, 64, [&](size_t begin, size_t end) {
    for (size_t sample = begin; sample < end; ++sample)
      task(sample, offsets[sample], offsets[sample + 1]);
  });
}

void require_inputs(std::span<const Shape> inputs, size_t count) {
  if (inputs.size() != count) invalid("it has ", inputs.size(), " inputs, but takes ", count);
}

const Shape& only_input(std::span<const Shape> inputs) {
  require_inputs(inputs, 1);
  return inputs[0];
}

const Shape& only_flat_input(std::span<const Shape> inputs) {
  const Shape& input = only_input(inputs);
  if (input.dims.size() != 1) invalid("it takes a flat input, not ", input.text(), "; reshape it");
  return input;
}

const Shape& only_vectors_input(std::span<const Shape> inputs) {
  const Shape& input = only_input(inputs);
  if (input.dims.size() != 2) invalid("it takes (batch, vectors, dim), not ", input.text());
  return input;
}

const Shape& common_shape(std::span<const Shape> inputs) {
  for (const Shape& input : inputs) {
    if (input.ragged != inputs[0].ragged || input.dims != inputs[0].dims) {
      invalid("it takes inputs of one shape, not ", inputs[0].text(), " and ", input.text());
    }
  }
  return inputs[0];
}

float norm_eps(const Json& settings) {
  const auto eps = static_cast<float>(settings.get("eps", 1e-5).number());
  if (eps <= 0) invalid("eps must be above 0, not ", eps);
  return eps;
}

Activation parse_activation(const Json& name) {
  return static_cast<Activation>(name.choice({"none", "relu", "sigmoid"}));
}

}  // namespace embertide
