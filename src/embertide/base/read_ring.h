#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "embertide/base/function_ref.h"

namespace embertide {

// An io_uring that only reads. It makes the system calls itself, since liburing is not on PyPI.
// One thread uses it at a time.
class ReadRing {
 public:
  enum class Users : uint8_t { this_thread, any_thread };

  // Every read must go into `buffer`. Null where the kernel lacks io_uring or forbids it, as
  // Docker's default profile does.
  static std::unique_ptr<ReadRing> create(unsigned depth, std::span<std::byte> buffer, Users users);
  virtual ~ReadRing() = default;

  // At most `depth` reads may be queued or under way.
  virtual void queue(int descriptor, uint64_t offset, std::byte* out, size_t size, size_t tag) = 0;
  // Submits the queued reads, waits until `least` have ended, and reports all that have: each one's
  // tag, and its byte count or negated error code.
  virtual void collect(unsigned least, FunctionRef<void(size_t, int)> ended) = 0;
};

}  // namespace embertide
