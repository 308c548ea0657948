#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace embertide {

inline constexpr size_t disk_block = 4096;  // direct I/O needs no coarser alignment
inline constexpr size_t huge_page = size_t{2} << 20;

constexpr size_t ceil_div(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return ceil_div(value, unit) * unit; }

// GCC takes a function that only prefetches for one without effect, and drops the calls to it.
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// Owns uninitialised bytes, aligned to a cache line, or to a disk block if they fill whole ones.
// Large blocks are mappings of their own: pages cost nothing until touched, growth moves page
// tables instead of bytes, and freeing returns them to the system at once. Allocation failures
// throw std::bad_alloc and leave the block as it was.
class Memory {
 public:
  Memory() = default;
  explicit Memory(size_t bytes) { grow(bytes, 0); }
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    Memory(std::move(other)).swap(*this);
    return *this;
  }
  ~Memory();

  // Blocks of at least these sizes. Those that are mappings lie end to end, and so share huge
  // pages, which cost a fraction as much to touch. Each grows and is freed by itself.
  static std::vector<Memory> side_by_side(std::span<const size_t> sizes);

  void* data() const { return data_; }
  std::byte* bytes() const { return static_cast<std::byte*>(data_); }
  size_t size() const { return size_; }

  // Grows to at least `bytes`, and keeps the first `keep` of them. The address may change.
  void grow(size_t bytes, size_t keep);
  // Returns the pages past the first `keep` bytes to the system. They can be used again.
  void release_tail(size_t keep);

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace embertide
