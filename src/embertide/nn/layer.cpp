#include "embertide/nn/layer.h"

#include "embertide/base/error.h"

namespace embertide {

Shapes require_inputs(Shapes inputs, size_t count) {
  if (inputs.size() != count) invalid("it has ", inputs.size(), " inputs, but takes ", count);
  return inputs;
}

const Shape& only_input(Shapes inputs) { return require_inputs(inputs, 1)[0]; }

const Shape& only_flat_input(Shapes inputs) {
  const Shape& input = only_input(inputs);
  if (input.dims.size() != 1) invalid("it takes a flat input, not ", input.text(), "; reshape it");
  return input;
}

const Shape& only_vectors_input(Shapes inputs) {
  const Shape& input = only_input(inputs);
  if (input.dims.size() != 2) invalid("it takes (batch, vectors, dim), not ", input.text());
  return input;
}

const Shape& common_shape(Shapes inputs) {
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

}  // namespace embertide
