#pragma once

#include <span>

#include "embertide/store/memory/device_tier.h"

namespace embertide {

// Throws if this step would take a row of 16 bits beyond its range. It changes no row. The parts
// are resolved, and placed if there is a `device`. `updates` is by table number.
void refuse_overflow(std::span<const KeyPart> parts, std::span<const Update> updates,
                     ThreadPool& threads, DeviceTier* device, Side gradients);

}  // namespace embertide
