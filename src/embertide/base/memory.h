#pragma once

#include <cstddef>
#include <utility>

namespace embertide {

inline constexpr size_t huge_page = size_t{2} << 20;

// Owns uninitialised bytes, aligned to a cache line. Large blocks are mappings of their own: pages
// cost nothing until touched, growth moves page tables instead of bytes, and freeing returns them
// to the system at once. Allocation failures throw std::bad_alloc and leave the block as it was.
class Memory {
 public:
  Memory() = default;
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    Memory(std::move(other)).swap(*this);
    return *this;
  }
  ~Memory();

  void* data() const { return data_; }
  size_t size() const { return size_; }

  // Grows to at least `bytes`, and keeps the first `keep` of them. The address may change.
  void grow(size_t bytes, size_t keep);

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace embertide
