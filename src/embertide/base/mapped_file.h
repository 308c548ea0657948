#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace embertide {

enum class Reading : uint8_t {
  sparsely,  // a fault reads one page
  in_order,  // once
  densely,   // all of it, often
};

// A whole local file, mapped for reading. It outlasts the file's name.
class MappedFile {
 public:
  MappedFile(const std::string& path, Reading reading);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

// Lets a mapped file's pages leave this process's resident memory, and not the system's cache.
// `bytes` must start at the start of a mapping of a file, since other memory would be zeroed.
void unmap_pages(std::span<const std::byte> bytes);

}  // namespace embertide
