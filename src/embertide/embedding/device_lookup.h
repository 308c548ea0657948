#pragma once

#include <optional>

#include "embertide/compute/device_memory.h"
#include "embertide/embedding/packed_lookup.h"

namespace embertide {

// A PackedLookup's gathering and summing on a store's device, each in one launch and with the bits
// that the CPU gives. Matrices are the device's. The caller holds the store's lock.
class DeviceLookup {
 public:
  explicit DeviceLookup(Store& store);

  // From the resolved rows. Or from `values` on the host, if a key's slot is its row's place there.
  void gather(PackedLookup& lookup, std::span<const Matrix> outputs,
              std::optional<std::span<const float>> values = std::nullopt);
  // Points the parts at their sums, and returns all of those. They are on the device.
  std::span<float> sum_gradients(PackedLookup& lookup, std::span<const ConstMatrix> gradients);
  // Waits for those sums, copies them to `sums`, and points the parts there.
  void bring_sums(PackedLookup& lookup, Buffer<float>& sums);

 private:
  Store& store_;
  Device& device_;
  Parcel ids_;
  Parcel terms_;
  DeviceMemory sums_;
};

}  // namespace embertide
