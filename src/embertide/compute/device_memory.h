#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "embertide/compute/device.h"

namespace embertide {

// Owns bytes of a device's memory, or of pinned memory. The device must outlive it.
class DeviceMemory {
 public:
  explicit DeviceMemory(Device& device, Space space = Space::device)
      : device_(&device), space_(space) {}
  DeviceMemory(DeviceMemory&& other) noexcept
      : device_(other.device_),
        space_(other.space_),
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}
  DeviceMemory& operator=(DeviceMemory&&) = delete;
  ~DeviceMemory() { clear(); }

  size_t size() const { return size_; }
  std::byte* bytes() const { return static_cast<std::byte*>(data_); }
  float* floats() const { return static_cast<float*>(data_); }

  // Each loses the contents if it allocates. The second leaves room to spare, and so does the third
  // when it grows, so that batches of varying sizes soon stop allocating.
  void allocate(size_t bytes);
  std::byte* reserve(size_t bytes);
  float* floats(size_t count);

 private:
  void clear() noexcept;

  Device* device_;
  Space space_;
  void* data_ = nullptr;
  size_t size_ = 0;
};

// An array in pinned memory, and its place on the device.
template <typename T>
struct Twin {
  T* host = nullptr;
  T* device = nullptr;
};

// Arrays that cross to a device, or back, in one copy that does not block. All of its use must be
// on one stream. It has two sets of memory, so the host fills one while the other is on its way.
class Parcel {
 public:
  explicit Parcel(Device& device, Stream stream = Stream::compute)
      : device_(device), stream_(stream) {}

  // Forgets the arrays, and turns to the other set once its last copy has ended.
  void reset();
  template <typename T>
  Twin<T> make(size_t count) {
    const Twin<std::byte> bytes = take(count * sizeof(T));
    return {reinterpret_cast<T*>(bytes.host), reinterpret_cast<T*>(bytes.device)};
  }
  // Returns the place on the device, or null for no values.
  template <typename T>
  const T* put(std::span<const T> values) {
    if (values.empty()) return nullptr;
    const Twin<T> twin = make<T>(values.size());
    std::ranges::copy(values, twin.host);
    return twin.device;
  }
  template <typename Run>
  Runs<Run> put(const std::vector<Run>& runs, size_t items) {
    return {put<Run>(runs), runs.size(), items};
  }

  // Each queues a copy of all arrays, and returns its end.
  Mark send() { return copy(Side::device); }
  Mark receive() { return copy(Side::host); }

  // Whole journeys, after a reset, to or from other memory of the device. The second waits.
  void upload(std::span<const float> values, float* to);
  void download(const float* from, std::span<float> values);

 private:
  struct Block {
    DeviceMemory host;
    DeviceMemory device;
    size_t used = 0;
  };

  struct Set {
    std::vector<Block> blocks;
    Mark last;
  };

  Twin<std::byte> take(size_t bytes);
  void add_block(size_t bytes);
  Mark copy(Side destination);

  Device& device_;
  Stream stream_;
  Set set_;
  Set other_;
  size_t least_bytes_ = 4096;  // of a set
};

}  // namespace embertide
