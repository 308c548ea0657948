#include "embertide/compute/device_memory.h"

#include "embertide/base/memory.h"

namespace embertide {

void DeviceMemory::clear() noexcept {
  if (data_ != nullptr) device_->release(std::exchange(data_, nullptr), space_);
  size_ = 0;
}

void DeviceMemory::allocate(size_t bytes) {
  clear();
  data_ = device_->allocate(std::max<size_t>(bytes, 1), space_);
  size_ = bytes;
  ++device_->counts.allocations;
}

float* DeviceMemory::floats(size_t count) {
  const size_t bytes = count * sizeof(float);
  if (data_ == nullptr || bytes > size_) allocate(data_ == nullptr ? bytes : bytes + bytes / 2);
  return floats();
}

void Parcel::reset() {
  device_.wait(last_);
  if (blocks_.size() > 1) {
    size_t total = 0;
    for (const Block& block : blocks_) total += block.used;
    blocks_.clear();
    add_block(2 * total);
  }
  for (Block& block : blocks_) block.used = 0;
}

void Parcel::add_block(size_t bytes) {
  Block block = {DeviceMemory(device_, Space::pinned), DeviceMemory(device_)};
  block.host.allocate(bytes);
  block.device.allocate(bytes);
  blocks_.push_back(std::move(block));
}

Twin<std::byte> Parcel::take(size_t bytes) {
  bytes = round_up(bytes, 16);
  if (blocks_.empty() || blocks_.back().used + bytes > blocks_.back().host.size()) {
    add_block(2 * std::max(bytes, blocks_.empty() ? 2048 : blocks_.back().host.size()));
  }
  Block& block = blocks_.back();
  const size_t offset = std::exchange(block.used, block.used + bytes);
  return {block.host.bytes() + offset, block.device.bytes() + offset};
}

Mark Parcel::copy(Side destination) {
  for (const auto& [host, device, used] : blocks_) {
    const bool up = destination == Side::device;
    if (used == 0) continue;
    device_.copy(stream_, (up ? device : host).bytes(), (up ? host : device).bytes(), used,
                 destination);
  }
  return last_ = device_.mark(stream_);
}

void Parcel::upload(std::span<const float> values, float* to) {
  if (values.empty()) return;
  reset();
  float* pinned = make<float>(values.size()).host;
  std::ranges::copy(values, pinned);
  device_.copy(stream_, to, pinned, values.size_bytes(), Side::device);
  last_ = device_.mark(stream_);
}

void Parcel::download(const float* from, std::span<float> values) {
  if (values.empty()) return;
  reset();
  float* pinned = make<float>(values.size()).host;
  device_.copy(stream_, pinned, from, values.size_bytes(), Side::host);
  device_.wait(last_ = device_.mark(stream_));
  std::copy_n(pinned, values.size(), values.data());
}

}  // namespace embertide
