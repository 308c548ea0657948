// A device for tests, on the host. It is as strict as a GPU may be: queued work runs only when
// something waits for it, a graph keeps the parameters that it was captured with, new memory holds
// NaNs, and under AddressSanitizer the host cannot touch the device's memory.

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
#include <functional>
#include <map>

#include "embertide/base/error.h"
#include "embertide/base/thread_pool.h"
#include "embertide/cuda/runtime.h"

namespace embertide {
namespace {

constexpr std::array<unsigned, 4> capabilities = {90, 90, 80, 75};  // by device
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

void multiply_in(Precision precision, const DeviceProduct& product) {
  const auto& [a, b, out, accumulate] = product;
  if (precision == Precision::fp32) return multiply(a, b, out, accumulate);
  const std::vector<float> left = rounded(a.matrix, precision == Precision::tf32 ? 10 : 7);
  const std::vector<float> right = rounded(b.matrix, precision == Precision::tf32 ? 10 : 7);
  multiply({packed_matrix(left.data(), a.matrix.rows, a.matrix.cols), a.transposed},
           {packed_matrix(right.data(), b.matrix.rows, b.matrix.cols), b.transposed}, out,
           accumulate);
}

using Work = std::function<void()>;

thread_local void* current_runtime = nullptr;

class EmulatedRuntime final : public Runtime {
 public:
  EmulatedRuntime(size_t index, Precision precision) : index_(index), precision_(precision) {}

  void* enter() noexcept override { return std::exchange(current_runtime, this); }
  void leave(void* earlier) noexcept override { current_runtime = earlier; }

  std::string description() const override { return cat("emulated:", index_); }
  unsigned capability() const override { return capabilities[index_]; }
  bool has_code_for(Kernel /*kernel*/) override { return true; }

  size_t free_memory() override {
    check_usable();
    size_t free = emulated_bytes;
    for (const auto& [start, block] : blocks(Space::device)) free -= block.size;
    return free;
  }

  void* allocate(size_t bytes, Space space) override {
    if (bytes > free_memory() && space == Space::device) {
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
    for (const Stream each : {Stream::compute, Stream::copy}) run_to({each, UINT64_MAX});
    blocks(space).erase(static_cast<std::byte*>(memory));
  }

  void check_space(const void* memory, size_t bytes, Space space) override {
    const auto* start = static_cast<const std::byte*>(memory);
    const auto after = blocks(space).upper_bound(start);
    if (after == blocks(space).begin() ||
        start + bytes > std::prev(after)->first + std::prev(after)->second.size) {
      invalid("a copy is not between the device's memory and pinned memory");
    }
  }

  void copy(Stream stream, void* to, const void* from, size_t bytes, Side /*side*/) override {
    add(stream, [=] { std::memcpy(to, from, bytes); });
  }

  void start(Stream stream, Kernel kernel, unsigned /*blocks*/,
             std::span<const std::byte> parameter) override {
    add(stream, [kernel, copy = std::vector(parameter.begin(), parameter.end())] {
      reinterpret_cast<void (*)(const void*)>(kernel)(copy.data());
    });
  }

  void multiply(const DeviceProduct& product) override {
    add(Stream::compute, [product, precision = precision_] { multiply_in(precision, product); });
  }

  std::unique_ptr<Replay> capture(FunctionRef<void()> work) override {
    check_usable();
    const std::shared_ptr<std::vector<Work>> graph = captured_ =
        std::make_shared<std::vector<Work>>();
    try {
      work();
    } catch (const Error&) {
      captured_.reset();
      return nullptr;
    }
    captured_.reset();
    return std::make_unique<EmulatedGraph>(*this, graph);
  }

  void record(Stream stream, uint64_t serial) override {
    check_usable();
    add(stream, [this, stream, serial] { queue(stream).reached = serial; });
    queue(stream).recorded = serial;
  }

  void wait(Mark mark) override {
    check_recorded(mark);
    run_to(mark);
  }

  void wait(Stream stream, Mark mark) override {
    check_recorded(mark);
    add(stream, [this, mark] { run_queue(mark); });
  }

  // The other library's "stream" is the calling thread.
  void follow(uintptr_t /*foreign*/) override { check_usable(); }
  void lead(uintptr_t /*foreign*/) override {
    check_usable();
    run_to({Stream::compute, UINT64_MAX});
  }

 private:
  struct Block {
    std::unique_ptr<std::byte[]> bytes;
    size_t size;
  };
  struct Queue {
    std::deque<Work> work;
    uint64_t recorded = 0;
    uint64_t reached = 0;
  };
  struct EmulatedGraph final : Replay {
    EmulatedGraph(EmulatedRuntime& own, std::shared_ptr<const std::vector<Work>> captured)
        : runtime(own), graph(std::move(captured)) {}
    void start() override {
      runtime.add(Stream::compute, [all = graph] {
        for (const Work& each : *all) each();
      });
    }

    EmulatedRuntime& runtime;
    std::shared_ptr<const std::vector<Work>> graph;
  };

  Queue& queue(Stream stream) { return queues_[static_cast<size_t>(stream)]; }
  std::map<const std::byte*, Block>& blocks(Space space) {
    return blocks_[static_cast<size_t>(space)];
  }

  void check_current() const {
    if (current_runtime != this) invalid(description(), " is not this thread's device");
  }
  void check_usable() const {
    check_current();
    if (captured_) invalid("a graph is being captured on ", description());
  }
  // CUDA takes an event that has not been recorded for one that has been reached.
  void check_recorded(Mark mark) {
    check_usable();
    if (mark.serial > queue(mark.stream).recorded) invalid("a mark has not been recorded");
  }

  void add(Stream stream, Work work) {
    check_current();
    if (captured_ && stream == Stream::compute) return captured_->push_back(std::move(work));
    queue(stream).work.push_back(std::move(work));
  }

  void run_to(Mark mark) {
    if (queue(mark.stream).work.empty()) return;
    for (const auto& [start, block] : blocks(Space::device))
      ASAN_UNPOISON_MEMORY_REGION(start, block.size);
    // A task flushes denormal numbers to zero, as the kernels do on a GPU.
    serial_.run(1, [&](size_t) { run_queue(mark); });
    for (const auto& [start, block] : blocks(Space::device))
      ASAN_POISON_MEMORY_REGION(start, block.size);
  }

  void run_queue(Mark mark) {
    for (Queue& own = queue(mark.stream); own.reached < mark.serial && !own.work.empty();) {
      own.work.front()();
      own.work.pop_front();
    }
  }

  size_t index_;
  Precision precision_;
  ThreadPool serial_{1};
  std::array<Queue, 2> queues_;
  std::array<std::map<const std::byte*, Block>, 2> blocks_;
  std::shared_ptr<std::vector<Work>> captured_;
};

}  // namespace

const char* device_kind() { return "emulated"; }

size_t device_count() { return capabilities.size(); }

std::vector<std::string> device_ids() {
  std::vector<std::string> ids;
  while (ids.size() < device_count()) ids.push_back(cat("emulated-", ids.size()));
  return ids;
}

std::unique_ptr<Runtime> open_runtime(size_t index, Precision precision) {
  if (index >= device_count())
    invalid("there is no emulated device ", index, "; there are ", device_count());
  check_capability(cat("emulated:", index), capabilities[index], precision);
  return std::make_unique<EmulatedRuntime>(index, precision);
}

}  // namespace embertide
