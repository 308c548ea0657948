#pragma once

#include <memory>
#include <span>
#include <vector>

#include "embertide/base/file_system.h"
#include "embertide/base/read_ring.h"
#include "embertide/base/thread_pool.h"

namespace embertide {

struct ReadRequest {
  const File* file = nullptr;
  uint64_t offset = 0;
  std::span<std::byte> out;
};

// Keeps many small reads under way at once, through io_uring or else a pool of threads. Neighbours
// in a file become one read. One thread uses it at a time.
class BulkReader {
 public:
  static constexpr size_t longest_run = 8192;

  // Its buffers take up to `depth` * `longest_run` bytes.
  BulkReader(unsigned depth, bool allow_ring, ReadRing::Users users);

  // The requests must be sorted by file and offset.
  void read(std::span<const ReadRequest> requests);

 private:
  using Run = std::span<const ReadRequest>;

  // Returns the runs that the ring could not read.
  std::vector<Run> read_with_ring(std::span<const Run> runs);

  unsigned depth_;
  Memory bounce_;
  std::unique_ptr<ReadRing> ring_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace embertide
