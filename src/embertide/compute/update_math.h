#pragma once

// The optimizers' maths, one value at a time. Tables and networks share it.

#include <cstddef>
#include <cstdint>

#include "embertide/base/portable.h"

namespace embertide {

enum class UpdateRule : uint8_t { sgd, momentum, adagrad, rowwise_adagrad, adam, ftrl };

// Everything that one step of an optimizer needs, with its clock already folded in.
struct Update {
  UpdateRule rule = UpdateRule::sgd;
  float rate = 0;
  float l2 = 0;
  float eps = 0;
  float momentum = 0;
  bool nesterov = false;
  float mean_rate = 0;    // Adam: 1 - beta1
  float square_rate = 0;  // Adam: 1 - beta2
  float root_scale = 1;   // Adam: multiplies the root of the second moment, before eps
  float keep = 1;         // AdamW: what decoupled decay leaves of a weight
  float l1 = 0;           // FTRL
  float beta = 0;         // FTRL
  float rows = 1;         // FTRL: multiplies the gradient
  float pace = 1;         // FTRL: multiplies what the gradient moves a weight by
};

// Each rule updates a weight `w` and its `states` values of state, `a` and `b`, from gradient `g`.

struct SgdMath {
  static constexpr int states = 0;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& /*a*/, float& /*b*/) {
    w -= u.rate * (g + u.l2 * w);
  }
};

struct MomentumMath {
  static constexpr int states = 1;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& /*b*/) {
    g += u.l2 * w;
    a = u.momentum * a + g;
    const float ahead = g + u.momentum * a;
    w -= u.rate * (u.nesterov ? ahead : a);
  }
};

struct AdagradMath {
  static constexpr int states = 1;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& /*b*/) {
    g += u.l2 * w;
    a += g * g;
    w -= u.rate * (g / (__builtin_sqrtf(a) + u.eps));
  }
};

struct AdamMath {
  static constexpr int states = 2;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& b) {
    g += u.l2 * w;
    a += (g - a) * u.mean_rate;
    b += (g * g - b) * u.square_rate;
    w = w * u.keep - u.rate * (a / (__builtin_sqrtf(b) * u.root_scale + u.eps));
  }
};

// FTRL-Proximal (McMahan et al., 2013): `a` is the sum of squares n, and `b` is z.
struct FtrlMath {
  static constexpr int states = 2;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& b) {
    g *= u.rows;
    const float old_root = __builtin_sqrtf(a);
    a += g * g;
    const float root = __builtin_sqrtf(a);
    b += u.pace * g - (root - old_root) / u.rate * w;
    const float curvature = (u.beta + root) / u.rate + u.l2;
    const float moved = (__builtin_copysignf(u.l1, b) - b) / curvature;
    const float excess = curvature > 0 ? __builtin_fabsf(b) - u.l1 : 0;
    w = excess > 0 ? moved : 0;
  }
};

// The second value of state is `stride` after the first.
template <typename Math>
ET_INLINE void update_value(const Update& update, float gradient, float* weight, float* state,
                            size_t stride) {
  float w = *weight;
  float a = Math::states > 0 ? *state : 0;
  float b = Math::states > 1 ? state[stride] : 0;
  Math::apply(update, gradient, w, a, b);
  *weight = w;
  if constexpr (Math::states > 0) *state = a;
  if constexpr (Math::states > 1) state[stride] = b;
}

// Calls `body` with the maths of a rule that keeps state by value.
template <typename Body>
ET_INLINE void with_math(UpdateRule rule, const Body& body) {
  if (rule == UpdateRule::sgd) body(SgdMath{});
  if (rule == UpdateRule::momentum) body(MomentumMath{});
  if (rule == UpdateRule::adagrad) body(AdagradMath{});
  if (rule == UpdateRule::adam) body(AdamMath{});
  if (rule == UpdateRule::ftrl) body(FtrlMath{});
}

// One accumulator for the whole row, after its weights.
ET_INLINE void update_rowwise(const Update& u, float* __restrict row,
                              const float* __restrict gradient, size_t width) {
  float squares = 0;
  for (size_t i = 0; i < width; ++i) {
    const float g = gradient[i] + u.l2 * row[i];
    squares += g * g;
  }
  row[width] += squares / static_cast<float>(width);
  const float root = __builtin_sqrtf(row[width]) + u.eps;
  for (size_t i = 0; i < width; ++i) row[i] -= u.rate * ((gradient[i] + u.l2 * row[i]) / root);
}

}  // namespace embertide
