#pragma once

#include "embertide/compute/scalar_math.h"

namespace embertide {

// Those whose slope follows from their output, so that a linear layer can apply them in place.
enum class Activation : uint8_t { none, relu, sigmoid };

// A NaN passes through, to be seen in the loss.
ET_INLINE float activated(Activation activation, float x) {
  if (activation == Activation::relu) return x < 0 ? 0 : x;
  return activation == Activation::sigmoid ? sigmoid(x) : x;
}

// From the output, and its gradient, to the gradient of the input.
ET_INLINE float before_activation(Activation activation, float y, float gradient) {
  if (activation == Activation::relu) return y > 0 ? gradient : 0;
  return activation == Activation::sigmoid ? gradient * y * (1 - y) : gradient;
}

}  // namespace embertide
