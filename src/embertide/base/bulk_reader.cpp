#include "embertide/base/bulk_reader.h"

#include <numeric>

#include "embertide/base/buffer.h"

namespace embertide {
namespace {

using Run = std::span<const ReadRequest>;

constexpr size_t most_pool_threads = 16;

uint64_t end_of(const ReadRequest& request) { return request.offset + request.out.size(); }

// The bytes of the file that cover a run, in whole units.
struct Cover {
  Cover() = default;
  Cover(Run run, size_t unit)
      : offset(run.front().offset / unit * unit),
        size(round_up(end_of(run.back()), unit) - offset) {}

  void deliver(Run run, const std::byte* bytes) const {
    for (const ReadRequest& request : run) {
      std::copy_n(bytes + (request.offset - offset), request.out.size(), request.out.data());
    }
  }

  uint64_t offset = 0;
  size_t size = 0;
};

std::vector<Run> runs_of(Run requests) {
  std::vector<Run> runs;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (i > 0 && requests[i].file == requests[i - 1].file) {
      const Run longer(runs.back().data(), runs.back().size() + 1);
      if (Cover(longer, disk_block).size <= BulkReader::longest_run) {
        runs.back() = longer;
        continue;
      }
    }
    runs.push_back(requests.subspan(i, 1));
  }
  return runs;
}

void read_now(Run run) {
  const Cover cover(run, 1);
  Buffer<std::byte> bytes(cover.size);
  run.front().file->read(cover.offset, bytes);
  cover.deliver(run, bytes.data());
}

}  // namespace

BulkReader::BulkReader(unsigned depth, bool allow_ring, ReadRing::Users users)
    : depth_(depth), bounce_(depth * longest_run) {
  if (allow_ring) ring_ = ReadRing::create(depth, {bounce_.bytes(), bounce_.size()}, users);
}

void BulkReader::read(std::span<const ReadRequest> requests) {
  std::vector<Run> runs = runs_of(requests);
  if (ring_) runs = read_with_ring(runs);
  if (runs.empty()) return;
  // A read that failed in the ring either works here or throws with its cause.
  const size_t threads = std::min<size_t>(depth_, most_pool_threads);  // which wait for the disk
  if (!pool_) pool_ = std::make_unique<ThreadPool>(threads, threads);
  pool_->run(runs.size(), [&](size_t index) { read_now(runs[index]); });
}

std::vector<Run> BulkReader::read_with_ring(std::span<const Run> runs) {
  struct Pending {
    Run run;
    Cover cover;
  };
  std::vector<Run> left;
  std::vector<Pending> pending(depth_);
  std::vector<size_t> idle(depth_);
  std::iota(idle.begin(), idle.end(), 0U);
  const auto buffer = [this](size_t tag) { return bounce_.bytes() + tag * longest_run; };
  const auto ended = [&](size_t tag, int result) {
    const auto& [run, cover] = pending[tag];
    if (result == static_cast<int>(cover.size)) {
      cover.deliver(run, buffer(tag));
    } else {
      left.push_back(run);
    }
    idle.push_back(tag);
  };
  for (size_t next = 0; next < runs.size() || idle.size() < depth_;) {
    for (; next < runs.size() && !idle.empty(); ++next) {
      const DirectHandle handle = runs[next].front().file->direct();
      const Cover cover(runs[next], handle.alignment);
      if (handle.descriptor < 0 || cover.size > longest_run) {
        left.push_back(runs[next]);
        continue;
      }
      const size_t tag = idle.back();
      idle.pop_back();
      pending[tag] = {runs[next], cover};
      ring_->queue(handle.descriptor, cover.offset, buffer(tag), cover.size, tag);
    }
    // Waking for half of the reads at a time keeps the disk busy with few system calls.
    ring_->collect(static_cast<unsigned>(ceil_div(depth_ - idle.size(), 2)), ended);
  }
  return left;
}

}  // namespace embertide
