#pragma once

#include "embertide/base/thread_pool.h"
#include "embertide/compute/device.h"

namespace embertide {

// Each measures, in under a second, the best rate of large matrix products, in operations a second.
double peak_rate(ThreadPool& threads);
double peak_rate(Device& device);

}  // namespace embertide
