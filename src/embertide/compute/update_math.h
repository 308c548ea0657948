#pragma once

// The optimizers' maths, one value at a time. Tables and networks share it.

#include <cstddef>
#include <cstdint>

#include "embertide/base/portable.h"

namespace embertide {

enum class UpdateRule : uint8_t {
  sgd,
  momentum,
  adagrad,
  rowwise_adagrad,
  adam,
  ftrl,
  rowwise_adam
};

ET_INLINE constexpr bool is_by_row(UpdateRule rule) {
  return rule == UpdateRule::rowwise_adagrad || rule == UpdateRule::rowwise_adam;
}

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
  float row_decay = 0;    // the share that every row of a table loses, with or without a gradient
  float l1 = 0;           // FTRL
  float beta = 0;         // FTRL
  float rows = 1;         // FTRL: multiplies the gradient
  float pace = 1;         // FTRL: multiplies what the gradient moves a weight by
};

// What the weights of row i are multiplied by before its update, if `kept` is what the steps before
// this one have left of each.
ET_INLINE float kept_by_now(const Update& update, const float* kept, size_t i) {
  return kept != nullptr ? kept[i] * (1 - update.row_decay) : 1;
}

// Each rule updates a weight `w` and its `states` values of state, `a` and `b`, from gradient `g`.
struct ByValue {
  static constexpr bool by_row = false;
  static constexpr bool narrow = true;  // whether those may have 16 bits, in a row of halves
};

struct SgdMath : ByValue {
  static constexpr int states = 0;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& /*a*/, float& /*b*/) {
    w -= u.rate * (g + u.l2 * w);
  }
};

struct MomentumMath : ByValue {
  static constexpr int states = 1;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& /*b*/) {
    g += u.l2 * w;
    a = u.momentum * a + g;
    const float ahead = g + u.momentum * a;
    w -= u.rate * (u.nesterov ? ahead : a);
  }
};

struct AdagradMath : ByValue {
  static constexpr int states = 1;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& /*b*/) {
    g += u.l2 * w;
    a += g * g;
    w -= u.rate * (g / (__builtin_sqrtf(a) + u.eps));
  }
};

struct AdamMath : ByValue {
  static constexpr int states = 2;
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& b) {
    g += u.l2 * w;
    a += (g - a) * u.mean_rate;
    b += (g * g - b) * u.square_rate;
    w = w * u.keep - u.rate * (a / (__builtin_sqrtf(b) * u.root_scale + u.eps));
  }
};

// FTRL-Proximal (McMahan et al., 2013): `a` is the sum of squares n, and `b` is z.
struct FtrlMath : ByValue {
  static constexpr int states = 2;
  static constexpr bool narrow = false;  // the weight is made from them anew in each step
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

// These also keep one `moment` for the whole row, after the other state. share() updates it from
// the sum of the row's squared gradients, and returns the `b` of each weight.
struct ByRow {
  static constexpr bool by_row = true;
  static constexpr bool narrow = true;
};

// Each sums the squares of a row's values. Those come in runs from `first`, which do not cross a
// multiple of 16.
struct SquaresInOrder {
  float sum = 0;

  template <typename Value>
  ET_INLINE void add(size_t /*first*/, size_t count, const Value& value) {
    for (size_t i = 0; i < count; ++i) sum += value(i) * value(i);
  }
  ET_INLINE float total() const { return sum; }
};

struct SquaresInLanes {
  float lanes[16] = {};

  template <typename Value>
  ET_INLINE void add(size_t first, size_t count, const Value& value) {
    float* sums = lanes + first % 16;
    ET_SIMD
    for (size_t i = 0; i < count; ++i) sums[i] += value(i) * value(i);
  }
  ET_INLINE float total() const {
    float sums[4];
    ET_SIMD
    for (size_t i = 0; i < 4; ++i)
      sums[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }
};

struct RowwiseAdagradMath : ByRow {
  static constexpr int states = 0;
  using Squares = SquaresInOrder;
  ET_INLINE static float share(const Update& u, float squares, size_t width, float& moment) {
    moment += squares / static_cast<float>(width);
    return __builtin_sqrtf(moment) + u.eps;
  }
  ET_INLINE static void apply(const Update& u, float g, float& w, float& /*a*/, float& b) {
    w -= u.rate * ((g + u.l2 * w) / b);
  }
};

struct RowwiseAdamMath : ByRow {
  static constexpr int states = 1;
  using Squares = SquaresInLanes;
  ET_INLINE static float share(const Update& u, float squares, size_t width, float& moment) {
    moment += (squares / static_cast<float>(width) - moment) * u.square_rate;
    return __builtin_sqrtf(moment) * u.root_scale + u.eps;
  }
  ET_INLINE static void apply(const Update& u, float g, float& w, float& a, float& b) {
    a += (g + u.l2 * w - a) * u.mean_rate;
    w -= u.rate * (a / b);
  }
};

// The second value of state is `stride` after the first.
template <typename Math>
ET_INLINE void update_value(const Update& update, float gradient, float* weight, float* state,
                            size_t stride, float shared = 0) {
  float w = *weight;
  float a = Math::states > 0 ? *state : 0;
  float b = Math::states > 1 ? state[stride] : shared;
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

// The same for any rule.
template <typename Body>
ET_INLINE void with_row_math(UpdateRule rule, const Body& body) {
  with_math(rule, body);
  if (rule == UpdateRule::rowwise_adagrad) body(RowwiseAdagradMath{});
  if (rule == UpdateRule::rowwise_adam) body(RowwiseAdamMath{});
}

}  // namespace embertide
