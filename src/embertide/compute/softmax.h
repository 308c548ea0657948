#pragma once

#include <cstddef>

#include "embertide/compute/scalar_math.h"

namespace embertide {

// Of `count` values that are `stride` apart. Returns the logarithm of the sum of their
// exponentials.
ET_INLINE float softmax(const float* in, size_t stride, size_t count, float* out) {
  if (count == 0) return 0;
  float most = in[0];
  for (size_t i = 1; i < count; ++i) most = most < in[i * stride] ? in[i * stride] : most;
  float total = 0;
  float unseen = 0;  // NaN if any value is, which the exponential would hide
  for (size_t i = 0; i < count; ++i) {
    total += out[i] = portable_exp(in[i * stride] - most);
    unseen += in[i * stride] * 0;
  }
  for (size_t i = 0; i < count; ++i) out[i] = out[i] / total + unseen;
  return most + portable_log(total) + unseen;
}

// Turns the gradient of the shares into that of the values, in place.
ET_INLINE void softmax_gradient(const float* shares, size_t count, float* gradient) {
  float mean = 0;
  for (size_t i = 0; i < count; ++i) mean += shares[i] * gradient[i];
  for (size_t i = 0; i < count; ++i) gradient[i] = shares[i] * (gradient[i] - mean);
}

}  // namespace embertide
