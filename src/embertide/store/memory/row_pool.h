#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"
#include "embertide/base/thread_pool.h"
#include "embertide/compute/kernels.h"

namespace embertide {

// The slot of a key that has no row. It holds zeros, so it can be gathered like any other.
inline constexpr Slot no_row = 0;

// Where a record is in its RowLog, in `location_bits` bits.
using Location = uint64_t;
inline constexpr Location nowhere = 0;
inline constexpr unsigned location_bits = 34;
// Locations are handed to segments in pages, and used again once those have gone.
inline constexpr size_t page_records = 1024;

// The rows in memory of every table whose rows, with their optimizer state, have one size.
// Growth moves addresses but never slots. Not thread-safe, except that threads may write to
// different slots.
class RowPool {
 public:
  explicit RowPool(size_t width);

  size_t width() const { return width_; }
  size_t slot_bytes() const { return width_ * sizeof(float) + sizeof(RowHeader) + sizeof(Home); }
  // Both count `no_row`'s slot out.
  size_t slots() const { return headers_.size() - 1; }
  size_t used() const { return used_; }

  Matrix rows() { return packed_matrix(values_.data(), headers_.size(), width_); }
  ConstMatrix rows() const { return packed_matrix(values_.data(), headers_.size(), width_); }
  float* row(Slot slot) { return values_.data() + slot * width_; }
  RowHeader& header(Slot slot) { return headers_[slot]; }
  const RowHeader* headers() const { return headers_.data(); }

  // A row's latest record on disk, which is out of date unless the row is clean. Homes take no
  // memory until keep_homes() is called, which must come before set_home().
  void keep_homes();
  Location home(Slot slot) const {
    Location location = nowhere;
    if (!homes_.empty()) std::memcpy(&location, &homes_[slot], sizeof(Home));
    return location;
  }
  // A row's header and home.
  void prefetch_notes(Slot slot) const {
    if (!homes_.empty()) prefetch_line(&homes_[slot]);
    prefetch_line(&headers_[slot]);
  }
  void prefetch(Slot slot) const {
    prefetch_notes(slot);
    prefetch_line(&values_[(slot + 1) * width_ - 1]);
    for (size_t i = 0; i < width_ && i < 64; i += 16) prefetch_line(&values_[slot * width_ + i]);
  }
  void set_home(Slot slot, Location location) {
    std::memcpy(&homes_[slot], &location, sizeof(Home));
  }

  // For each slot, the DeviceTier's note of where its row is, or 0. A release clears it.
  std::span<uint32_t> device_places();

  // How much memory the pool may touch ahead of its slots.
  void set_headroom(size_t bytes) { headroom_ = bytes; }
  // Hands out `count` slots with unused headers, no homes and undefined values.
  void allocate(size_t count, Slot* slots, ThreadPool& threads);
  void release(Slot slot);
  // Gives back the memory of all slots past the first `count`, which must be unused.
  void truncate(size_t count);

 private:
  using Home = std::array<std::byte, 5>;

  void populate(size_t total, ThreadPool& threads);

  size_t width_;
  size_t used_ = 0;
  Buffer<float> values_;
  size_t populated_ = 1;  // slots whose pages are touched; those past the last have unused headers
  size_t headroom_ = 0;
  Buffer<RowHeader> headers_;
  Buffer<Home> homes_;
  Buffer<uint32_t> device_places_;
  Buffer<Slot> free_;  // paid for by the index entries that they no longer have
};

}  // namespace embertide
