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

std::byte* DeviceMemory::reserve(size_t bytes) {
  if (data_ == nullptr || bytes > size_) allocate(bytes + bytes / 2);
  return this->bytes();
}

float* DeviceMemory::floats(size_t count) {
  if (data_ == nullptr) allocate(count * sizeof(float));
  reserve(count * sizeof(float));
  return floats();
}

void Parcel::reset() {
  std::swap(set_, other_);
  device_.wait(set_.last);
  size_t total = 0;
  for (const Block& block : set_.blocks) total += block.used;
  // Both sets grow when one has had to.
  if (set_.blocks.size() > 1) least_bytes_ = std::max(least_bytes_, 2 * total);
  if (set_.blocks.size() > 1 || (!set_.blocks.empty() && set_.blocks[0].host.size() < least_bytes_))
    set_.blocks.clear();
  for (Block& block : set_.blocks) block.used = 0;
}

void Parcel::add_block(size_t bytes) {
  Block block = {DeviceMemory(device_, Space::pinned), DeviceMemory(device_)};
  block.host.allocate(bytes);
  block.device.allocate(bytes);
  set_.blocks.push_back(std::move(block));
}

Twin<std::byte> Parcel::take(size_t bytes) {
  bytes = round_up(bytes, 16);
  if (set_.blocks.empty() || set_.blocks.back().used + bytes > set_.blocks.back().host.size()) {
    const size_t next = set_.blocks.empty() ? least_bytes_ : 2 * set_.blocks.back().host.size();
    add_block(bytes <= next ? next : 2 * bytes);
  }
  Block& block = set_.blocks.back();
  const size_t offset = std::exchange(block.used, block.used + bytes);
  return {block.host.bytes() + offset, block.device.bytes() + offset};
}

Mark Parcel::copy(Side destination) {
  for (const auto& [host, device, used] : set_.blocks) {
    const bool up = destination == Side::device;
    if (used == 0) continue;
    device_.copy(stream_, (up ? device : host).bytes(), (up ? host : device).bytes(), used,
                 destination);
  }
  return set_.last = device_.mark(stream_);
}

void Parcel::upload(std::span<const float> values, float* to) {
  if (values.empty()) return;
  reset();
  float* pinned = make<float>(values.size()).host;
  std::ranges::copy(values, pinned);
  device_.copy(stream_, to, pinned, values.size_bytes(), Side::device);
  set_.last = device_.mark(stream_);
}

void Parcel::download(const float* from, std::span<float> values) {
  if (values.empty()) return;
  reset();
  float* pinned = make<float>(values.size()).host;
  device_.copy(stream_, pinned, from, values.size_bytes(), Side::host);
  device_.wait(set_.last = device_.mark(stream_));
  std::copy_n(pinned, values.size(), values.data());
}

}  // namespace embertide
