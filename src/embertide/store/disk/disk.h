#pragma once

#include <memory>
#include <string>

#include "embertide/base/bulk_reader.h"
#include "embertide/base/task_queue.h"
#include "embertide/store/disk/segment.h"
#include "embertide/store/disk/spill_folder.h"
#include "embertide/store/saved/saved_folder.h"

namespace embertide {

struct DiskOptions {
  std::string path;  // the spill folder's parent; empty for a temporary one
  FileSystem* files = &local_file_system();
  bool allow_ring = true;
  // Each process of a job has a spill folder of its own.
  size_t rank = 0;
  size_t ranks = 1;
};

// Counts of the distinct keys in each call, and of the disk's work.
struct TierStats {
  uint64_t memory_hits = 0;
  uint64_t disk_hits = 0;
  uint64_t fetched_ahead = 0;  // those disk hits that a hint had asked for
  uint64_t reads = 0;          // of rows that were needed, and the bytes that those covered
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  double wait_seconds = 0;

  void add(const ReadCounts& counts) {
    reads += counts.reads;
    bytes_read += counts.bytes;
  }
};

// A store's spill folder and I/O threads, each made when first needed.
//
// The threads only move bytes between files and buffers. Every index and row is changed by the
// holder of the store's lock, so results cannot depend on their timing.
class Disk {
 public:
  // `io_bytes` is the budget's share for buffers.
  Disk(DiskOptions options, size_t io_bytes);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  const DiskOptions& options() const { return options_; }
  FileSystem& files() const { return *options_.files; }
  // Null until a segment has needed it, unless the options name a path.
  const SpillFolder* spill_folder() const { return folder_.get(); }
  // Warns, once each, if the spill folder is in memory or short of space.
  void check_volume();

  std::shared_ptr<Segment> create_segment(size_t width);
  // Until this is called with null, new segments go straight into the folder that is being saved.
  void divert_to(FolderWriter* folder) { diverted_ = folder; }
  // Removes the store's own name for the file.
  void discard(const Segment& segment) const;

  // Shares of the buffers.
  size_t write_bytes() const { return io_bytes_ / 8; }
  size_t compaction_bytes() const { return io_bytes_ / 4; }
  size_t lookahead_bytes() const { return io_bytes_ / 2; }

  // Writes and compaction's reads share one thread, and fetching ahead has another.
  Outcome in_background(std::function<void()> task);
  Outcome read_ahead(std::function<void(BulkReader&)> task);
  void read_now(FunctionRef<void(BulkReader&)> task);
  // Counts the time, and throws what the task threw.
  void wait(Outcome& result);

  TierStats stats;

 private:
  struct Threads;
  Threads& threads();

  DiskOptions options_;
  size_t io_bytes_;
  std::shared_ptr<SpillFolder> folder_;
  FolderWriter* diverted_ = nullptr;
  std::unique_ptr<Threads> threads_;
  uint64_t generation_;  // of the process that owns the folder and the threads
  bool warned_of_memory_ = false;
  bool warned_of_space_ = false;
};

}  // namespace embertide
