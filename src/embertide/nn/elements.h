#pragma once

// For layers that work value by value. They wait for memory, so their loops are compiled once, for
// the baseline instruction set.

#include "embertide/nn/layer.h"

namespace embertide {

// out[r][c] = value(r, c) for rows from `begin` to `end`, or out[r][c] += that. `value` may read
// the same place of `out`, but no other.
template <typename Value>
void fill_rows(Matrix out, size_t begin, size_t end, bool accumulate, const Value& given) {
  const auto fill = [=, value = given](const auto& store) {
    for (size_t r = begin; r < end; ++r) {
      float* row = out.row(r);
#pragma omp simd
      for (size_t c = 0; c < out.cols; ++c) store(row[c], value(r, c));
    }
  };
  if (accumulate) {
    fill([](float& place, float more) { place += more; });
  } else {
    fill([](float& place, float fresh) { place = fresh; });
  }
}

template <typename Value>
void fill_output(const Frame& frame, const Value& value) {
  frame.each_block(
      [&](size_t begin, size_t end) { fill_rows(frame.output, begin, end, false, value); });
}

// For an input with as many rows as the output.
template <typename Value>
void fill_gradient(const Frame& frame, size_t input, const Value& value) {
  const InputGradient& target = frame.input_gradients[input];
  if (!target.wanted()) return;
  frame.each_block([&](size_t begin, size_t end) {
    fill_rows(target.matrix, begin, end, target.accumulate, value);
  });
}

template <typename Value>
void add_columns(float* sums, size_t width, size_t begin, size_t end, const Value& value) {
  fill_rows({sums, end, width, 0}, begin, end, true, value);
}

// For each column c, the sum over the output's rows of value(r, c). Valid until the next such sum.
template <typename Value>
const float* sum_columns(Frame& frame, size_t width, const Value& value) {
  return frame.sum_blocks(width, [&](size_t begin, size_t end, float* sums) {
    add_columns(sums, width, begin, end, value);
  });
}

// The same, into a parameter's gradient.
template <typename Value>
void sum_into(Frame& frame, size_t parameter, const Value& value) {
  const Matrix target = frame.parameter_gradients[parameter];
  std::copy_n(sum_columns(frame, target.cols, value), target.cols, target.data);
}

// Readies rows of an input's gradient for adding to.
inline void start_gradient(const InputGradient& target, size_t begin, size_t end) {
  if (target.accumulate) return;
  fill_rows(target.matrix, begin, end, false, [](size_t, size_t) { return 0.0F; });
}

}  // namespace embertide
