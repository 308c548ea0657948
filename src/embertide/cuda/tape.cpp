#include "embertide/cuda/tape.h"

#include <algorithm>

#include "embertide/base/memory.h"

namespace embertide {
namespace {

// A graph takes about as long to start as a few kernels, and far longer to make. Products over
// ragged rows change with each batch, and seldom come a third time.
constexpr size_t least_replayed_tasks = 4;
constexpr size_t uses_before_capture = 2;
constexpr size_t most_known_tapes = 12;

bool same(ConstMatrix a, ConstMatrix b) {
  return a.data == b.data && a.rows == b.rows && a.cols == b.cols && a.stride == b.stride;
}

bool same(const Factor& a, const Factor& b) {
  return same(a.matrix, b.matrix) && a.transposed == b.transposed;
}

}  // namespace

// Too few blocks would only be slow.
bool Tape::Task::serves(const Task& wanted) const {
  if (kernel != wanted.kernel) return false;
  if (kernel != nullptr) return place == wanted.place && wanted.blocks <= 2 * blocks;
  return same(product.a, wanted.product.a) && same(product.b, wanted.product.b) &&
         same(product.out, wanted.product.out) && product.accumulate == wanted.product.accumulate;
}

Tape::Tape(Runtime& runtime, Device::Counts& counts)
    : runtime_(runtime),
      counts_(counts),
      pinned_(static_cast<std::byte*>(runtime.allocate(depth * most_bytes, Space::pinned))) {
  try {
    sent_ = static_cast<std::byte*>(runtime.allocate(most_bytes, Space::device));
  } catch (...) {
    runtime.release(pinned_, Space::pinned);
    throw;
  }
}

Tape::~Tape() {
  runtime_.release(sent_, Space::device);
  runtime_.release(pinned_, Space::pinned);
}

void Tape::add(Kernel kernel, unsigned blocks, std::span<const std::byte> arguments) {
  const size_t place = arguments_.size();
  arguments_.resize(place + round_up(arguments.size(), 16));
  std::ranges::copy(arguments, &arguments_[place]);
  tasks_.push_back({kernel, blocks, place});
}

void Tape::submit(uint64_t serial) {
  const std::vector<Task> tasks = std::exchange(tasks_, {});
  std::byte* pinned = pinned_ + serial % depth * most_bytes;
  const size_t bytes = arguments_.size();
  std::ranges::copy(arguments_, pinned);
  arguments_.clear();
  if (bytes > 0) {
    runtime_.copy(Stream::compute, sent_, pinned, bytes, Side::device);
    ++counts_.launches;
  }
  Replay* replay = tasks.size() >= least_replayed_tasks ? replay_of(tasks) : nullptr;
  replay != nullptr ? replay->start() : start_each(tasks);
  counts_.launches += replay != nullptr ? 1 : tasks.size();
  counts_.replays += replay != nullptr ? 1 : 0;
}

// The uses before a capture also let CUDA load its modules, and cuBLAS choose its kernels.
Replay* Tape::replay_of(const std::vector<Task>& tasks) {
  const auto found = std::ranges::find_if(known_, [&](const Known& known) {
    return std::ranges::equal(known.tasks, tasks, &Task::serves);
  });
  if (found != known_.end()) {
    known_.splice(known_.begin(), known_, found);
  } else {
    known_.push_front({tasks});
    if (known_.size() > most_known_tapes) known_.pop_back();
  }
  Known& known = known_.front();
  if (known.uses++ == uses_before_capture)
    known.replay = runtime_.capture([&] { start_each(known.tasks); });
  return known.replay.get();
}

void Tape::start_each(const std::vector<Task>& tasks) {
  for (const Task& task : tasks) {
    if (task.kernel == nullptr) {
      runtime_.multiply(task.product);
      continue;
    }
    const std::array<const void*, 1> arguments = {sent_ + task.place};
    runtime_.start(Stream::compute, task.kernel, task.blocks, std::as_bytes(std::span(arguments)));
  }
}

}  // namespace embertide
