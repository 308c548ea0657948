#pragma once

#include "embertide/compute/device_memory.h"

namespace embertide {

// A step's gradients while they are on a device.
class DeviceGradients {
 public:
  // Of the network's `count` values, the first `trained` are gradients and the rest statistics.
  DeviceGradients(Device& device, size_t count, size_t trained);

  std::span<float> network() const { return {network_.floats(), count_}; }
  void send_network(std::span<const float> values) { parcel_.upload(values, network_.floats()); }
  void bring_network(std::span<float> values) { parcel_.download(network_.floats(), values); }

  // Waits for the sum of the squares of the gradients, of the network and of the `rows`. It is NaN
  // if any of those, or a statistic's change, is beyond `limit`.
  double squares(std::span<const float> rows, float limit);
  void scale(std::span<float> rows, float factor);

 private:
  Device& device_;
  size_t count_;
  size_t trained_;
  DeviceMemory network_;
  Parcel parcel_;
};

}  // namespace embertide
