#pragma once

// Rows that are trained in 16 bits. A step widens each value, takes the same maths as any other
// row, and rounds up or down at random, so that small changes add up as they would in a float.

#include "embertide/base/hash.h"
#include "embertide/compute/row_coding.h"
#include "embertide/compute/update_math.h"

namespace embertide {

// Pools and devices hold rows as floats.
using Half [[gnu::may_alias]] = uint16_t;

// A row's halves are its weights, and then the state that `Math::narrow` allows, as bfloat16:
// gradients and their squares are too small for a half's range. The other state follows as floats.
ET_INLINE constexpr size_t floats_for_halves(size_t halves) { return (halves + 1) / 2; }

// A weight and its state, in the middle of a step.
struct Stepped {
  float w;
  float a;
  float b;

  ET_INLINE bool fits() const {
    return (static_cast<unsigned>(__builtin_fabsf(w) <= largest_half) &
            static_cast<unsigned>(__builtin_fabsf(a) <= largest_bfloat) &
            static_cast<unsigned>(__builtin_fabsf(b) <= largest_bfloat)) != 0;
  }
};

// What settles a row's rounding, given its table's `noise` in this step.
ET_INLINE uint32_t row_noise(uint64_t noise, Key key) {
  return static_cast<uint32_t>(mix64(noise ^ key));
}

template <typename Math>
struct HalfRow {
  float* data;
  size_t dim;

  ET_INLINE Half* halves() const { return reinterpret_cast<Half*>(data); }
  ET_INLINE float* floats() const {
    return data + floats_for_halves(dim * (Math::narrow ? 1 + Math::states : 1));
  }

  // `w` is weight i, and `shared` what a rule by row gives each of them.
  ET_INLINE Stepped step(const Update& update, size_t i, float w, float g, float shared) const {
    float a = 0;
    float b = shared;
    if constexpr (Math::states > 0) a = state(i);
    if constexpr (Math::states > 1) b = state(dim + i);
    Math::apply(update, g, w, a, b);
    return {w, a, Math::states > 1 ? b : 0};
  }

  ET_INLINE void store(size_t i, float w, float a, float b, uint32_t noise) const {
    const uint32_t bits = mix32(noise + static_cast<uint32_t>(i) * 0x9e3779b9U);
    halves()[i] = half_at_random(w, bits);
    if constexpr (Math::states > 0) set_state(i, a, bits >> 16);
    if constexpr (Math::states > 1) set_state(dim + i, b, bits * 0x9e3779b9U >> 16);
  }

  ET_INLINE float state(size_t i) const {
    return Math::narrow ? float_of_bfloat(halves()[dim + i]) : floats()[i];
  }
  ET_INLINE void set_state(size_t i, float value, uint32_t bits) const {
    if constexpr (Math::narrow) {
      halves()[dim + i] = bfloat_at_random(value, bits);
    } else {
      floats()[i] = value;
    }
  }
};

}  // namespace embertide
