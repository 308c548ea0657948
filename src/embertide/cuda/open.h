#pragma once

#include <vector>

#include "embertide/compute/device.h"

namespace embertide {

// Of the factors of matrix products. Sums, and all else, are always fp32.
enum class Precision : uint8_t { fp32, tf32, bf16 };

// What this build has: "cuda", "emulated" or "".
const char* device_kind();
// These throw, with the cause, if no device can be used.
size_t device_count();
// The UUID of each device. Processes that see other sets of cards number them differently.
std::vector<std::string> device_ids();
std::shared_ptr<Device> open_device(size_t index, Precision precision);

}  // namespace embertide
