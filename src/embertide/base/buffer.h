#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include "embertide/base/memory.h"

namespace embertide {

// A vector of plain values that leaves new elements uninitialised and keeps its high-water mark.
// It is aligned to a cache line, and growth never holds two copies of a large buffer.
template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(size_t size) { resize(size); }
  // Empty, with this as its room.
  explicit Buffer(Memory room) : memory_(std::move(room)) {}
  Buffer(Buffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~Buffer() = default;

  size_t size() const { return size_; }
  size_t capacity() const { return memory_.size() / sizeof(T); }
  bool empty() const { return size_ == 0; }
  T* data() { return static_cast<T*>(memory_.data()); }
  const T* data() const { return static_cast<const T*>(memory_.data()); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  const T& back() const { return data()[size_ - 1]; }

  void reserve(size_t size) {
    if (size * sizeof(T) <= memory_.size()) return;
    memory_.grow(std::max(size * sizeof(T), memory_.size() * 2), size_ * sizeof(T));
  }
  void resize(size_t size) {
    reserve(size);
    size_ = size;
  }
  // Shrinks, and gives the memory back.
  void truncate(size_t size) {
    size_ = size;
    memory_.release_tail(size * sizeof(T));
  }
  void clear() { size_ = 0; }
  void assign(size_t size, T value) {
    clear();
    std::fill_n(extend(size), size, value);
  }
  // Adds `count` elements and returns the first of them.
  T* extend(size_t count) {
    resize(size_ + count);
    return end() - count;
  }
  void push_back(T value) { *extend(1) = value; }
  void append(std::span<const T> values) {
    std::copy(values.begin(), values.end(), extend(values.size()));
  }

 private:
  Memory memory_;
  size_t size_ = 0;
};

}  // namespace embertide
