#pragma once

// Kernels over activations and weights.

#include "embertide/base/hash.h"
#include "embertide/compute/cpu/loops.h"
#include "embertide/compute/scalar_math.h"

namespace embertide {
namespace {

inline void draw(const Distribution& given, uint64_t stream, float* out, size_t count) {
  const Distribution d = given;
  const auto unit = [=](size_t i) {
    return d.reach * signed_unit(random_bits(stream, static_cast<uint32_t>(i)));
  };
  const Matrix values = packed_matrix(out, 1, count);
  if (d.bell) {
    fill_matrix(values,
                [=](size_t, size_t i) { return d.centre + d.scale * inverse_erf(unit(i)); });
  } else {
    fill_matrix(values, [=](size_t, size_t i) { return d.centre + d.scale * unit(i); });
  }
}

inline bool within(const float* values, size_t count, float limit) {
  unsigned outside = 0;
#pragma omp simd reduction(| : outside)
  for (size_t i = 0; i < count; ++i) outside |= __builtin_fabsf(values[i]) <= limit ? 0U : 1U;
  return outside == 0;
}

inline void update(const Update& given, float* weights, float* state, size_t state_stride,
                   const float* gradients, size_t count) {
  with_math(given.rule, [=]<typename Math>(Math) {
    const Update local = given;
    update_values<Math>(local, weights, state, state_stride, gradients, count);
  });
}

inline void copy(ConstMatrix in, Matrix out, bool accumulate) {
  if (accumulate) {
    fill_matrix(out, [=](size_t r, size_t c) { return out.row(r)[c] + in.row(r)[c]; });
  } else if (out.cols < 16) {
    in_runs(out.cols, [=](size_t first, auto count) {
      for (size_t r = 0; r < out.rows; ++r)
        copy_values(in.row(r) + first, out.row(r) + first, count);
    });
  } else {
    fill_matrix(out, [=](size_t r, size_t c) { return in.row(r)[c]; });
  }
}

inline void dot_rows(ConstMatrix in, const float* vector, Matrix out) {
  sum_each_row(out, in.cols, [=](size_t r, size_t c) { return in.row(r)[c] * vector[c]; });
}

inline void standardise(float* values, size_t count, bool log, float shift, float scale) {
  const Matrix all = packed_matrix(values, 1, count);
  if (log) {
    fill_matrix(all, [=](size_t, size_t i) {
      return __builtin_copysignf(portable_log1p(__builtin_fabsf(values[i])), values[i]);
    });
  }
  fill_matrix(all, [=](size_t, size_t i) { return (values[i] - shift) * scale; });
}

}  // namespace
}  // namespace embertide
