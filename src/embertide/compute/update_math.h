#pragma once

// The optimizers' maths, one value at a time. Tables and networks share it.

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

}  // namespace embertide
