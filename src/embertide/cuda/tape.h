#pragma once

#include <array>
#include <list>
#include <vector>

#include "embertide/cuda/runtime.h"

namespace embertide {

// The compute stream's work since it was last submitted.
//
// A kernel is given only the place of its arguments, and those of the whole tape cross in one copy.
// So a graph of a tape serves every later one with the same kernels and products in the same order,
// whatever its pointers, sizes and scalars.
class Tape {
 public:
  Tape(Runtime& runtime, Device::Counts& counts);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  bool empty() const { return tasks_.empty(); }
  bool has_room(size_t bytes) const { return arguments_.size() + bytes <= most_bytes; }
  void add(Kernel kernel, unsigned blocks, std::span<const std::byte> arguments);
  void add(const DeviceProduct& product) { tasks_.push_back({.product = product}); }

  // Queues it as the work before the mark of this serial, and is then empty, even if that throws.
  // The work `depth` marks earlier must have ended.
  void submit(uint64_t serial);
  static constexpr size_t depth = 4;

 private:
  static constexpr size_t most_bytes = size_t{256} << 10;

  struct Task {
    Kernel kernel = nullptr;  // null for a product
    unsigned blocks = 0;
    size_t place = 0;  // of its arguments
    DeviceProduct product;

    bool serves(const Task& wanted) const;
  };
  struct Known {
    std::vector<Task> tasks;
    size_t uses = 0;
    std::unique_ptr<Replay> replay;
  };

  Replay* replay_of(const std::vector<Task>& tasks);
  void start_each(const std::vector<Task>& tasks);

  Runtime& runtime_;
  Device::Counts& counts_;
  std::vector<Task> tasks_;
  std::vector<std::byte> arguments_;
  std::byte* pinned_;  // room for them, `depth` times
  std::byte* sent_ = nullptr;
  std::list<Known> known_;  // the last one used is first
};

}  // namespace embertide
