#pragma once

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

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

// Queues `body` for each item, in any order and all at once.
template <typename Body>
void launch(Backend& backend, size_t items, const Body& body, Stream stream = Stream::compute) {
  if (items == 0) return;
  ++backend.counts.launches;
  const thrust::counting_iterator<size_t> first(0);
#if defined(__CUDACC__)
  const auto native = static_cast<cudaStream_t>(backend.native(stream));
  thrust::for_each_n(thrust::cuda::par_nosync.on(native), first, items, body);
#else
  static_cast<EmulatedStream*>(backend.native(stream))->queue([=] {
    thrust::for_each_n(thrust::host, first, items, body);
  });
#endif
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

}  // namespace embertide
