#include "embertide/base/bulk_reader.h"

#include <deque>
#include <optional>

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

std::vector<Run> runs_of(Run requests, size_t longest_run) {
  std::vector<Run> runs;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (i > 0 && requests[i].file == requests[i - 1].file &&
        requests[i].offset <= end_of(requests[i - 1]) + BulkReader::longest_gap) {
      const Run longer(runs.back().data(), runs.back().size() + 1);
      if (Cover(longer, disk_block).size <= longest_run) {
        runs.back() = longer;
        continue;
      }
    }
    runs.push_back(requests.subspan(i, 1));
  }
  return runs;
}

// The reads under way, which take the buffer's blocks in a circle and give them back in order.
class Flights {
 public:
  struct Flight {
    Run run;
    Cover cover;
    std::byte* bytes;
    bool ended = false;
  };

  Flights(const Memory& buffer, size_t depth) : buffer_(buffer), depth_(depth) {}

  size_t under_way() const { return under_way_; }
  Flight& operator[](size_t tag) { return flights_[tag - first_tag_]; }

  // The read's tag, unless it must wait for room.
  std::optional<size_t> start(Run run, const Cover& cover) {
    const size_t size = round_up(cover.size, disk_block);
    const size_t at = flights_.empty() || free_ + size > buffer_.size() ? 0 : free_;
    if (!flights_.empty()) {
      const auto oldest = static_cast<size_t>(flights_.front().bytes - buffer_.bytes());
      const bool wrapped = free_ <= oldest;
      if (under_way_ == depth_ || (wrapped && at != free_)) return std::nullopt;
      if (at <= oldest && at + size > oldest) return std::nullopt;
    }
    free_ = at + size;
    ++under_way_;
    flights_.push_back({run, cover, buffer_.bytes() + at});
    return first_tag_ + flights_.size() - 1;
  }

  void end(size_t tag) {
    (*this)[tag].ended = true;
    --under_way_;
    for (; !flights_.empty() && flights_.front().ended; ++first_tag_) flights_.pop_front();
  }

 private:
  const Memory& buffer_;
  size_t depth_;
  std::deque<Flight> flights_;
  size_t first_tag_ = 0;
  size_t under_way_ = 0;
  size_t free_ = 0;  // where the newest ends
};

void read_now(Run run) {
  const Cover cover(run, 1);
  Buffer<std::byte> bytes(cover.size);
  run.front().file->read(cover.offset, bytes);
  cover.deliver(run, bytes.data());
}

}  // namespace

BulkReader::BulkReader(unsigned depth, bool allow_ring, ReadRing::Users users)
    : depth_(depth), bounce_(depth * bytes_a_read) {
  if (allow_ring) ring_ = ReadRing::create(depth, {bounce_.bytes(), bounce_.size()}, users);
  // Without a ring, each thread has a buffer of its own.
  longest_run_ = bounce_.size() / (ring_ ? 4 : most_pool_threads);
}

ReadCounts BulkReader::read(std::span<const ReadRequest> requests) {
  std::vector<Run> runs = runs_of(requests, longest_run_);
  ReadCounts counts = {.reads = runs.size()};
  for (const Run run : runs) counts.bytes += Cover(run, run.front().file->direct().alignment).size;
  if (ring_) runs = read_with_ring(runs);
  if (runs.empty()) return counts;
  // A read that failed in the ring either works here or throws with its cause.
  const size_t threads = std::min<size_t>(depth_, most_pool_threads);  // which wait for the disk
  if (!pool_) pool_ = std::make_unique<ThreadPool>(threads, threads);
  pool_->run(runs.size(), [&](size_t index) { read_now(runs[index]); });
  return counts;
}

std::vector<Run> BulkReader::read_with_ring(std::span<const Run> runs) {
  std::vector<Run> left;
  Flights flights(bounce_, depth_);
  const auto ended = [&](size_t tag, int result) {
    const Flights::Flight& flight = flights[tag];
    if (result == static_cast<int>(flight.cover.size)) {
      flight.cover.deliver(flight.run, flight.bytes);
    } else {
      left.push_back(flight.run);
    }
    flights.end(tag);
  };
  for (size_t next = 0; next < runs.size() || flights.under_way() > 0;) {
    for (; next < runs.size(); ++next) {
      const DirectHandle handle = runs[next].front().file->direct();
      const Cover cover(runs[next], handle.alignment);
      if (handle.descriptor < 0 || cover.size > longest_run_) {
        left.push_back(runs[next]);
        continue;
      }
      const std::optional<size_t> tag = flights.start(runs[next], cover);
      if (!tag) break;
      ring_->queue(handle.descriptor, cover.offset, flights[*tag].bytes, cover.size, *tag);
    }
    // Waking for half of the reads at a time keeps the disk busy with few system calls.
    ring_->collect(static_cast<unsigned>(ceil_div(flights.under_way(), 2)), ended);
  }
  return left;
}

}  // namespace embertide
