#pragma once

#include "embertide/base/thread_pool.h"
#include "embertide/compute/device.h"

namespace embertide {

// Each measures the best rate of matrix products in under a second, in operations a second: on
// factors in the first-level cache, or on large ones.
double peak_rate(ThreadPool& threads);
double peak_rate(Device& device);

}  // namespace embertide
