#include "embertide/train/device_gradients.h"

#include <numeric>

namespace embertide {

DeviceGradients::DeviceGradients(Device& device, size_t count, size_t trained)
    : device_(device), count_(count), trained_(trained), network_(device), parcel_(device) {
  // No layer writes the padding between its parameters.
  parcel_.upload(std::vector<float>(count), network_.floats(count));
}

double DeviceGradients::squares(std::span<const float> rows, float limit) {
  constexpr size_t sums = Device::survey_sums;
  parcel_.reset();
  const Twin<float> found = parcel_.make<float>(2 * sums);
  std::fill_n(found.host, 2 * sums, 0.0F);
  parcel_.send();
  device_.survey(rows, limit, found.device);
  device_.survey(network().first(trained_), limit, found.device);
  device_.survey(network().subspan(trained_), limit, found.device + sums);
  device_.wait(parcel_.receive());
  return std::accumulate(found.host, found.host + sums, 0.0) +
         0 * std::accumulate(found.host + sums, found.host + 2 * sums, 0.0);
}

void DeviceGradients::scale(std::span<float> rows, float factor) {
  for (const std::span<float> values : {rows, network().first(trained_)}) {
    const Matrix all = packed_matrix(values.data(), 1, values.size());
    device_.scale(all, factor, all);
  }
}

}  // namespace embertide
