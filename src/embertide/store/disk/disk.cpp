#include "embertide/store/disk/disk.h"

#include <tuple>

#include "embertide/base/error.h"
#include "embertide/base/fork.h"
#include "embertide/base/stopwatch.h"
#include "embertide/base/trace.h"
#include "embertide/store/disk/key_list.h"

namespace embertide {

struct Disk::Threads {
  Threads(unsigned depth, bool allow_ring) : now(depth, allow_ring, ReadRing::Users::any_thread) {
    const auto start = [&] {
      ahead = std::make_unique<BulkReader>(depth, allow_ring, ReadRing::Users::this_thread);
    };
    if (const std::exception_ptr thrown = lookahead.submit(start).get()) {
      std::rethrow_exception(thrown);
    }
  }

  BulkReader now;
  std::unique_ptr<BulkReader> ahead;
  TaskQueue lookahead;
  TaskQueue background;
};

Disk::Disk(DiskOptions options, size_t io_bytes)
    : options_(std::move(options)), io_bytes_(io_bytes), generation_(fork_generation()) {
  if (options_.path.empty()) return;
  folder_ = SpillFolder::open(files(), options_.path, options_.rank, options_.ranks);
  if (options_.rank == 0) SpillFolder::remove_abandoned(files(), options_.path, options_.ranks);
}

Disk::~Disk() {
  // A forked child cannot join threads that it does not have.
  if (generation_ != fork_generation()) std::ignore = threads_.release();
}

Disk::Threads& Disk::threads() {
  if (!threads_ && !folder_) generation_ = fork_generation();
  if (generation_ != fork_generation()) {
    invalid("a store cannot use the disk after a fork; start processes with the 'spawn' method");
  }
  if (!threads_) {
    const size_t depth = std::clamp<size_t>(io_bytes_ / 16 / BulkReader::bytes_a_read, 16, 256);
    threads_ = std::make_unique<Threads>(static_cast<unsigned>(depth), options_.allow_ring);
  }
  return *threads_;
}

void Disk::check_volume() {
  constexpr uint64_t low_space = 1'000'000'000;
  if (!folder_) return;
  const Volume volume = files().volume(folder_->path());
  if (volume.in_memory && !std::exchange(warned_of_memory_, true)) {
    warn(cat(folder_->path(), " is on tmpfs, so rows that spill there still take memory; ",
             "choose a spill folder on a disk"));
  }
  if (volume.free_bytes < low_space && !std::exchange(warned_of_space_, true)) {
    warn(cat("free space is low: the disk of ", folder_->path(), " has ",
             size_text(volume.free_bytes), " left"));
  }
}

std::shared_ptr<Segment> Disk::create_segment(size_t width) {
  threads();  // refuses a forked child
  const std::string name = unique_file_name("seg");
  if (diverted_ != nullptr) {
    auto segment = std::make_shared<Segment>(diverted_->create(name, Caching::direct), name, width);
    segment->saved_path = diverted_->path(name);
    if (needs_key_list(segment->format)) {
      segment->key_list = diverted_->create(key_list_of(name), Caching::direct);
    }
    return segment;
  }
  if (!folder_) folder_ = SpillFolder::open(files(), "");
  const std::string path = join_path(folder_->path(), name);
  auto segment = std::make_shared<Segment>(files().create(path, Caching::direct), name, width);
  segment->scratch_path = path;
  try {
    if (needs_key_list(segment->format)) {
      segment->key_list = files().create(key_list_of(path), Caching::direct);
    }
  } catch (...) {
    discard(*segment);
    throw;
  }
  return segment;
}

void Disk::discard(const Segment& segment) const {
  if (segment.scratch_path.empty() || generation_ != fork_generation()) return;
  try_remove(files(), segment.scratch_path);
  if (segment.key_list) try_remove(files(), key_list_of(segment.scratch_path));
}

Outcome Disk::in_background(std::function<void()> task) {
  return threads().background.submit(std::move(task));
}

Outcome Disk::read_ahead(std::function<void(BulkReader&)> task) {
  return threads().lookahead.submit(
      [task = std::move(task), &reader = *threads().ahead] { task(reader); });
}

void Disk::read_now(FunctionRef<void(BulkReader&)> task) {
  const Span span(Stage::disk);
  const Stopwatch clock;
  task(threads().now);
  stats.wait_seconds += clock.seconds();
}

void Disk::wait(Outcome& result) {
  threads();  // refuses a forked child
  const Span span(Stage::disk);
  const Stopwatch clock;
  result.wait();
  stats.wait_seconds += clock.seconds();
  if (const std::exception_ptr thrown = result.get()) std::rethrow_exception(thrown);
}

}  // namespace embertide
