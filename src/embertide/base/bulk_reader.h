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

// What a disk was asked for.
struct ReadCounts {
  uint64_t reads = 0;
  uint64_t bytes = 0;
};

// Keeps many small reads under way at once, through io_uring or else a pool of threads. Neighbours
// in a file become one read. One thread uses it at a time.
class BulkReader {
 public:
  // Reading through this many unwanted bytes costs about as much as another read.
  static constexpr size_t longest_gap = 16384;
  static constexpr size_t bytes_a_read = 8192;

  // Its buffers take `depth` * `bytes_a_read` bytes, which longer reads share.
  BulkReader(unsigned depth, bool allow_ring, ReadRing::Users users);

  // The requests must be sorted by file and offset.
  ReadCounts read(std::span<const ReadRequest> requests);

 private:
  using Run = std::span<const ReadRequest>;

  // Returns the runs that the ring could not read.
  std::vector<Run> read_with_ring(std::span<const Run> runs);

  unsigned depth_;
  Memory bounce_;
  size_t longest_run_ = 0;
  std::unique_ptr<ReadRing> ring_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace embertide
