#pragma once

#include "embertide/cuda/backend.h"

// Starts a lambda that runs on the device. nvcc allows one only in a public function that is not
// generic, and it must not capture `this`.
#if defined(__CUDACC__)
#define ET_KERNEL [=] __device__
#define ET_ON_DEVICE __device__
#else
#define ET_KERNEL [=]
#define ET_ON_DEVICE
#endif

namespace embertide {

template <typename Body>
struct Launch {
  size_t items;
  Body body;
};

// The two kernels. One is given the place of its arguments, and the other the arguments.
#if defined(__CUDACC__)
template <typename Body>
__device__ void run_items(const Launch<Body> own) {
  const size_t all = size_t{gridDim.x} * block_threads;
  for (size_t i = size_t{blockIdx.x} * block_threads + threadIdx.x; i < own.items; i += all)
    own.body(i);
}
template <typename Body>
__global__ void __launch_bounds__(block_threads) run_placed(const Launch<Body>* placed) {
  run_items(*placed);
}
template <typename Body>
__global__ void __launch_bounds__(block_threads) run_given(const Launch<Body> given) {
  run_items(given);
}
#else
// The emulated runtime calls these with the place of their parameter.
template <typename Body>
void run_given(const void* parameter) {
  static_assert(std::is_trivially_copyable_v<Body>, "a functor reaches a device as bytes");
  const Launch<Body> own = *static_cast<const Launch<Body>*>(parameter);
  for (size_t i = 0; i < own.items; ++i) own.body(i);
}
template <typename Body>
void run_placed(const void* parameter) {
  run_given<Body>(*static_cast<const void* const*>(parameter));
}
#endif

// Queues `body` for each item, in any order and all at once.
template <Stream stream = Stream::compute, typename Body>
void launch(Backend& backend, size_t items, const Body& body) {
  if (items == 0) return;
  const Launch<Body> given = {items, body};
  const std::span arguments(reinterpret_cast<const std::byte*>(&given), sizeof given);
  if constexpr (stream == Stream::compute) {
    backend.queue(stream, reinterpret_cast<Kernel>(&run_placed<Body>), items, arguments);
  } else {
    backend.queue(stream, reinterpret_cast<Kernel>(&run_given<Body>), items, arguments);
  }
}

// The sum of term(i), in order, on one thread. Every sum of a kernel is one of these.
template <typename Sum = float, typename Term>
ET_ON_DEVICE Sum serial_sum(size_t begin, size_t end, size_t stride, const Term& term) {
  Sum sum{};
#if defined(__CUDACC__)
  // So that several terms' loads are under way at once.
#pragma unroll 4
#else
  note_serial_sum(begin < end ? (end - begin + stride - 1) / stride : 0);
#endif
  for (size_t i = begin; i < end; i += stride) sum += term(i);
  return sum;
}

// The last of `count` places whose `start` is at most `item`.
template <typename Start>
ET_ON_DEVICE size_t place_of(size_t item, size_t count, const Start& start) {
  size_t low = 0;
  while (count > 1) {
    const size_t half = count / 2;
    low += start(low + half) <= item ? half : 0;
    count -= half;
  }
  return low;
}

template <typename Run>
ET_ON_DEVICE const Run& run_of(const Runs<Run>& job, size_t item) {
  return job.runs[place_of(item, job.count, [&](size_t i) { return job.runs[i].first_item; })];
}

}  // namespace embertide
