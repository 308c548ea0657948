#pragma once

#include <memory>

#include "embertide/base/buffer.h"
#include "embertide/base/file_system.h"

namespace embertide {

// Collects bytes for the end of a file. Without a file, it keeps them all.
class Appender {
 public:
  explicit Appender(std::unique_ptr<File> file = nullptr) : file_(std::move(file)) {}

  uint64_t size() const { return written_ + held_.size(); }
  File& file() const { return *file_; }
  std::span<const std::byte> held() const { return held_; }

  void append(std::span<const std::byte> bytes) {
    // Aligned writes of this size let the page cache hold the file in huge pages.
    while (file_ && held_.size() + bytes.size() >= huge_page) {
      const size_t room = huge_page - held_.size();
      held_.append(bytes.first(room));
      bytes = bytes.subspan(room);
      flush();
    }
    held_.append(bytes);
  }
  void flush() {
    file_->write(written_, held_);
    written_ += held_.size();
    held_.clear();
  }

 private:
  std::unique_ptr<File> file_;
  uint64_t written_ = 0;
  Buffer<std::byte> held_;
};

}  // namespace embertide
