// A device for tests, on the host. It is as strict as a GPU may be: queued work runs only when
// something waits for it, new memory holds NaNs, and under AddressSanitizer the host cannot touch
// the device's memory.

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) static_cast<void>(std::pair(start, bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) static_cast<void>(std::pair(start, bytes))
#endif

#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "embertide/base/error.h"
#include "embertide/base/thread_pool.h"
#include "embertide/cuda/backend.h"
#include "embertide/cuda/open.h"

namespace embertide {
namespace {

constexpr size_t emulated_devices = 4;
constexpr size_t emulated_bytes = size_t{512} << 20;
constexpr size_t most_spoiled_bytes = size_t{8} << 20;  // of a new block; the rest costs no pages

// Rounds a factor's values to this many bits after the point.
std::vector<float> rounded(ConstMatrix matrix, unsigned bits) {
  const uint32_t unit = 1U << (23 - bits);
  std::vector<float> values;
  for (size_t r = 0; r < matrix.rows; ++r) {
    for (const float value : std::span(matrix.row(r), matrix.cols)) {
      values.push_back(std::bit_cast<float>((std::bit_cast<uint32_t>(value) + unit / 2) & -unit));
    }
  }
  return values;
}

class EmulatedDevice final : public Backend {
 public:
  EmulatedDevice(size_t index, Precision precision) : index_(index), precision_(precision) {
    for (Queue& each : queues_) each.mutex = &mutex_;
  }

  std::string description() const override { return cat("emulated:", index_); }

  size_t free_memory() override {
    const std::scoped_lock lock(mutex_);
    size_t free = emulated_bytes;
    for (const auto& [start, block] : blocks(Space::device)) free -= block.size;
    return free;
  }

  void* allocate(size_t bytes, Space space) override {
    const std::scoped_lock lock(mutex_);
    if (space == Space::device && bytes > free_memory()) {
      fail(ErrorKind::over_budget, description(), " cannot allocate ", size_text(bytes));
    }
    Block block = {std::make_unique_for_overwrite<std::byte[]>(bytes), bytes};
    std::byte* start = block.bytes.get();
    std::memset(start, 0xff, std::min(bytes, most_spoiled_bytes));
    blocks(space).emplace(start, std::move(block));
    if (space == Space::device) ASAN_POISON_MEMORY_REGION(start, bytes);
    return start;
  }

  void release(void* memory, Space space) noexcept override {
    const std::scoped_lock lock(mutex_);
    for (const Stream each : {Stream::compute, Stream::copy}) wait(mark(each));
    blocks(space).erase(static_cast<std::byte*>(memory));
  }

  void copy(Stream stream, void* to, const void* from, size_t bytes, Side destination) override {
    const bool up = destination == Side::device;
    if (!holds(Space::device, up ? to : from, bytes) ||
        !holds(Space::pinned, up ? from : to, bytes)) {
      invalid("a copy is not between the device's memory and pinned memory");
    }
    queue(stream).queue([=] { std::memcpy(to, from, bytes); });
  }

  Mark mark(Stream stream) override {
    const std::scoped_lock lock(mutex_);
    return {stream, queue(stream).done + queue(stream).work.size()};
  }

  void wait(Mark mark) override {
    const std::scoped_lock lock(mutex_);
    if (queue(mark.stream).done >= mark.serial) return;
    for (const auto& [start, block] : blocks(Space::device))
      ASAN_UNPOISON_MEMORY_REGION(start, block.size);
    // A task flushes denormal numbers to zero, as the kernels do on a GPU.
    serial_.run(1, [&](size_t) { run_to(mark); });
    for (const auto& [start, block] : blocks(Space::device))
      ASAN_POISON_MEMORY_REGION(start, block.size);
  }

  void wait(Stream stream, Mark mark) override {
    queue(stream).queue([this, mark] { run_to(mark); });
  }

  // The other library's "stream" is the calling thread.
  void follow(uintptr_t /*foreign*/) override {}
  void lead(uintptr_t /*foreign*/) override { wait(mark(Stream::compute)); }

  void* native(Stream stream) override { return static_cast<EmulatedStream*>(&queue(stream)); }

  void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) override {
    queue(Stream::compute).queue([a, b, out, accumulate, precision = precision_] {
      if (precision == Precision::fp32) return embertide::multiply(a, b, out, accumulate);
      const std::vector<float> left = rounded(a.matrix, precision == Precision::tf32 ? 10 : 7);
      const std::vector<float> right = rounded(b.matrix, precision == Precision::tf32 ? 10 : 7);
      embertide::multiply({packed_matrix(left.data(), a.matrix.rows, a.matrix.cols), a.transposed},
                          {packed_matrix(right.data(), b.matrix.rows, b.matrix.cols), b.transposed},
                          out, accumulate);
    });
  }

 private:
  struct Block {
    std::unique_ptr<std::byte[]> bytes;
    size_t size;
  };
  struct Queue final : EmulatedStream {
    void queue(std::function<void()> more) override {
      const std::scoped_lock lock(*mutex);
      work.push_back(std::move(more));
    }

    std::recursive_mutex* mutex = nullptr;
    std::deque<std::function<void()>> work;
    uint64_t done = 0;
  };

  Queue& queue(Stream stream) { return queues_[static_cast<size_t>(stream)]; }
  std::map<const std::byte*, Block>& blocks(Space space) {
    return blocks_[static_cast<size_t>(space)];
  }

  bool holds(Space space, const void* memory, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto* start = static_cast<const std::byte*>(memory);
    const auto after = blocks(space).upper_bound(start);
    return after != blocks(space).begin() &&
           start + bytes <= std::prev(after)->first + std::prev(after)->second.size;
  }

  void run_to(Mark mark) {
    for (Queue& own = queue(mark.stream); own.done < mark.serial; ++own.done) {
      own.work.front()();
      own.work.pop_front();
    }
  }

  size_t index_;
  Precision precision_;
  ThreadPool serial_{1};
  std::recursive_mutex mutex_;
  std::array<Queue, 2> queues_;
  std::array<std::map<const std::byte*, Block>, 2> blocks_;
};

}  // namespace

const char* device_kind() { return "emulated"; }

size_t device_count() { return emulated_devices; }

std::shared_ptr<Device> open_device(size_t index, Precision precision) {
  if (index >= device_count())
    invalid("there is no emulated device ", index, "; there are ", device_count());
  return std::make_shared<EmulatedDevice>(index, precision);
}

}  // namespace embertide
