#pragma once

// Pieces that the kernels share. The files in this folder are compiled once for each level, so all
// that they define has internal linkage, and they use no templates of the standard library.

#include "embertide/compute/kernels.h"
#include "embertide/compute/vector_loops.h"

namespace embertide {
namespace {

inline constexpr size_t fetch_ahead = 32;

// Past a few lines, the hardware sees the pattern by itself.
ET_INLINE void prefetch_values(const float* values, size_t count) {
  for (size_t i = 0; i < count && i < 128; i += 16) __builtin_prefetch(values + i);
}

// For values that need not start on a line.
ET_INLINE void prefetch_unaligned(const float* values, size_t count) {
  prefetch_values(values, count);
  __builtin_prefetch(values + count - 1);
}

// Calls `body` with a width that is a compile-time constant if it is a common one.
template <typename Body>
ET_INLINE void with_width(size_t width, const Body& body) {
  switch (width) {
    case 1:
      return body(FixedWidth<1>{});
    case 4:
      return body(FixedWidth<4>{});
    case 8:
      return body(FixedWidth<8>{});
    case 16:
      return body(FixedWidth<16>{});
    case 32:
      return body(FixedWidth<32>{});
    default:
      return body(width);
  }
}

// Covers a row with calls of body(first, count), whose counts are compile-time constants. No run
// crosses a multiple of 16.
template <typename Body>
ET_INLINE void in_runs(size_t width, const Body& body) {
  size_t first = 0;
  for (; first + 16 <= width; first += 16) body(first, FixedWidth<16>{});
  if ((width & 8) != 0) body(first, FixedWidth<8>{});
  if ((width & 4) != 0) body(width & ~size_t{7}, FixedWidth<4>{});
  for (first = width & ~size_t{3}; first < width; ++first) body(first, FixedWidth<1>{});
}

ET_INLINE void copy_values(const float* __restrict in, float* __restrict out, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) out[i] = in[i];
}

ET_INLINE void zero_values(float* out, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) out[i] = 0;
}

ET_INLINE void scale_values(float factor, float* values, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) values[i] *= factor;
}

ET_INLINE void add_scaled(float scale, const float* __restrict in, float* __restrict out,
                          size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) out[i] += scale * in[i];
}

template <typename Math>
ET_INLINE void update_values(const Update& update, float* weights, float* state,
                             size_t state_stride, const float* gradients, size_t count,
                             float shared = 0) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    update_value<Math>(update, gradients[i], weights + i, state + i, state_stride, shared);
  }
}

}  // namespace
}  // namespace embertide
