#pragma once

// Kernels over activations and weights.

#include "embertide/base/hash.h"
#include "embertide/compute/cpu/loops.h"
#include "embertide/compute/scalar_math.h"

namespace embertide {
namespace {

// out[r][c] = value(r, c). `value` may read the same place of `out`, but no other.
template <typename Value>
ET_INLINE void fill_matrix(Matrix out, const Value& value) {
  for (size_t r = 0; r < out.rows; ++r) {
    float* row = out.row(r);
#pragma omp simd
    for (size_t c = 0; c < out.cols; ++c) row[c] = value(r, c);
  }
}

template <typename Value>
ET_INLINE void fill_or_add(Matrix out, bool accumulate, const Value& value) {
  if (accumulate) {
    fill_matrix(out, [=](size_t r, size_t c) { return out.row(r)[c] + value(r, c); });
  } else {
    fill_matrix(out, value);
  }
}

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
  fill_or_add(out, accumulate, [=](size_t r, size_t c) { return in.row(r)[c]; });
}

template <typename Input>
ET_INLINE void activate_input(Activation activation, Matrix out, const Input& input) {
  if (activation == Activation::relu) {
    fill_matrix(out, [=](size_t r, size_t c) { return activated(Activation::relu, input(r, c)); });
  } else if (activation == Activation::sigmoid) {
    fill_matrix(out, [=](size_t r, size_t c) { return sigmoid(input(r, c)); });
  } else {
    fill_matrix(out, input);
  }
}

inline void activate(Activation activation, ConstMatrix in, const float* bias, Matrix out) {
  if (bias != nullptr) {
    activate_input(activation, out, [=](size_t r, size_t c) { return in.row(r)[c] + bias[c]; });
  } else {
    activate_input(activation, out, [=](size_t r, size_t c) { return in.row(r)[c]; });
  }
}

inline void activation_gradient(Activation activation, ConstMatrix out, Matrix gradient) {
  if (activation == Activation::relu) {
    fill_matrix(gradient, [=](size_t r, size_t c) {
      return before_activation(Activation::relu, out.row(r)[c], gradient.row(r)[c]);
    });
  } else if (activation == Activation::sigmoid) {
    fill_matrix(gradient, [=](size_t r, size_t c) {
      return before_activation(Activation::sigmoid, out.row(r)[c], gradient.row(r)[c]);
    });
  }
}

inline void add_rows(ConstMatrix in, const float* factors, size_t factor_stride, float* sums) {
  for (size_t r = 0; r < in.rows; ++r) {
    add_scaled(factors != nullptr ? factors[r * factor_stride] : 1, in.row(r), sums, in.cols);
  }
}

inline void dot_rows(ConstMatrix in, const float* vector, Matrix out) {
  for (size_t r = 0; r < in.rows; ++r) *out.row(r) = dot(in.row(r), vector, in.cols);
}

inline void outer(ConstMatrix column, const float* vector, Matrix out, bool accumulate) {
  for (size_t r = 0; r < out.rows; ++r) {
    const float factor = *column.row(r);
    fill_or_add(out.row_range(r, r + 1), accumulate,
                [=](size_t, size_t c) { return factor * vector[c]; });
  }
}

// Half of the square of the sum, less the sum of the squares.
inline void pair_sum(ConstMatrix in, Matrix sums, Matrix out) {
  with_width(sums.cols, [=](auto width) {
    for (size_t r = 0; r < in.rows; ++r) {
      const float* __restrict x = in.row(r);
      float* __restrict sum = sums.row(r);
      zero_values(sum, width);
      for (size_t at = 0; at < in.cols; at += width) add_scaled(1, x + at, sum, width);
      *out.row(r) = (dot(sum, sum, width) - dot(x, x, in.cols)) / 2;
    }
  });
}

inline void pair_sum_gradient(ConstMatrix in, ConstMatrix sums, ConstMatrix out_gradient,
                              Matrix in_gradient, bool accumulate) {
  with_width(sums.cols, [=](auto width) {
    for (size_t r = 0; r < in.rows; ++r) {
      const float g = *out_gradient.row(r);
      const float* __restrict sum = sums.row(r);
      for (size_t at = 0; at < in.cols; at += width) {
        const float* __restrict x = in.row(r) + at;
        float* __restrict target = in_gradient.row(r) + at;
        if (!accumulate) zero_values(target, width);
#pragma omp simd
        for (size_t k = 0; k < width; ++k) target[k] += g * (sum[k] - x[k]);
      }
    }
  });
}

inline void dropout(const Dropout& given, ConstMatrix in, Matrix out) {
  const DropoutMath math(given.rate);
  for (size_t r = 0; r < out.rows; ++r) {
    const uint64_t stream = substream(given.stream, given.first_row + r);
    const float* from = in.row(r);
    float* to = out.row(r);
    const auto cols = static_cast<uint32_t>(out.cols);
#pragma omp simd
    for (uint32_t c = 0; c < cols; ++c) {
      to[c] = from[c] * math.factor(stream, c);
    }
  }
}

// `next` may be `x`.
ET_INLINE void cross_layer(const float* x0, float dot_value, const float* bias, const float* x,
                           float* next, size_t width) {
#pragma omp simd
  for (size_t c = 0; c < width; ++c) next[c] = x0[c] * dot_value + bias[c] + x[c];
}

// A row passes through the whole stack while it is in the first-level cache.
inline void cross(const CrossStack& stack, ConstMatrix in, Matrix dots, Matrix out) {
  for (size_t r = 0; r < in.rows; ++r) {
    const float* x = in.row(r);
    for (size_t layer = 0; layer < stack.weights.rows; ++layer) {
      dots.row(r)[layer] = dot(x, stack.weights.row(layer), in.cols);
      cross_layer(in.row(r), dots.row(r)[layer], stack.biases.row(layer), x, out.row(r), in.cols);
      x = out.row(r);
    }
  }
}

// Recomputes each layer's input, which is cheaper than storing and reading it.
inline void cross_gradient(const CrossStack& stack, ConstMatrix in, ConstMatrix dots,
                           ConstMatrix out_gradient, const CrossGradients& gradients) {
  const size_t width = in.cols;
  const size_t layers = stack.weights.rows;
  const Matrix xs = packed_matrix(gradients.scratch, layers, width);
  float* g = xs.row(layers);
  float* direct = xs.row(layers + 1);  // what reaches x0 as the factor of each layer
  for (size_t r = 0; r < in.rows; ++r) {
    const float* x0 = in.row(r);
    copy_values(x0, xs.row(0), width);
    for (size_t l = 0; l + 1 < layers; ++l) {
      cross_layer(x0, dots.row(r)[l], stack.biases.row(l), xs.row(l), xs.row(l + 1), width);
    }
    copy_values(out_gradient.row(r), g, width);
    zero_values(direct, width);
    for (size_t l = layers; l-- > 0;) {
      const float dot_gradient = dot(g, x0, width);
      add_scaled(1, g, gradients.biases.row(l), width);
      add_scaled(dot_gradient, xs.row(l), gradients.weights.row(l), width);
      add_scaled(dots.row(r)[l], g, direct, width);
      add_scaled(dot_gradient, stack.weights.row(l), g, width);
    }
    if (gradients.input.data == nullptr) continue;
    fill_or_add(gradients.input.row_range(r, r + 1), gradients.accumulate,
                [=](size_t, size_t c) { return g[c] + direct[c]; });
  }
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
