#pragma once

// The maths of the layers that work value by value. On the CPU the kind is a constant of each loop.

#include <cmath>

#include "embertide/base/hash.h"
#include "embertide/compute/scalar_math.h"

namespace embertide {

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

struct UnaryMath {
  enum Kind : uint8_t { affine, elu, tanh, exp, log, sqrt, abs };

  Kind kind = affine;
  float scale = 1;  // ELU's alpha too
  float shift = 0;

  ET_INLINE float value(float x) const {
    if (kind == affine) return x * scale + shift;
    if (kind == elu) return x <= 0 ? scale * (portable_exp(x) - 1) : x;
    if (kind == tanh) return ::tanhf(x);
    if (kind == exp) return ::expf(x);
    if (kind == log) return ::logf(x);
    return kind == sqrt ? ::sqrtf(x) : ::fabsf(x);
  }
  ET_INLINE float slope(float x, float y) const {
    if (kind == affine) return scale;
    if (kind == elu) return x <= 0 ? y + scale : 1;
    if (kind == tanh) return 1 - y * y;
    if (kind == exp) return y;
    if (kind == log) return 1 / x;
    if (kind == sqrt) return 0.5F / y;
    return x == 0 ? 0 : ::copysignf(1, x);
  }
};

struct BinaryMath {
  enum Kind : uint8_t { add, subtract, multiply, divide };

  Kind kind = add;

  ET_INLINE float value(float a, float b) const {
    if (kind == add || kind == subtract) return kind == add ? a + b : a - b;
    return kind == multiply ? a * b : a / b;
  }
  ET_INLINE float by_a(float b) const {
    if (kind == add || kind == subtract) return 1;
    return kind == multiply ? b : 1 / b;
  }
  ET_INLINE float by_b(float a, float b) const {
    if (kind == add || kind == subtract) return kind == add ? 1 : -1;
    return kind == multiply ? a : -a / b / b;
  }
};

// PReLU's and Dice's factor, for a gate from 0 to 1.
ET_INLINE float gated_slope(float gate, float alpha) { return gate + (1 - gate) * alpha; }

struct DropoutMath {
  ET_INLINE explicit DropoutMath(float rate)
      : threshold(static_cast<uint32_t>(static_cast<double>(rate) * 0x1p32)),
        scale(1 / (1 - rate)) {}

  // `stream` is the row's.
  ET_INLINE float factor(uint64_t stream, uint32_t column) const {
    return random_bits(stream, column) >= threshold ? scale : 0;
  }

  uint32_t threshold;
  float scale;
};

}  // namespace embertide
