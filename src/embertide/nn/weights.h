#pragma once

#include <optional>
#include <span>

#include "embertide/base/buffer.h"
#include "embertide/base/thread_pool.h"
#include "embertide/compute/device_memory.h"
#include "embertide/compute/optimizer.h"
#include "embertide/nn/graph.h"

namespace embertide {

// All of a network's weights and their optimizer state, in one buffer. With a device they are
// trained in its memory, and copied whenever the other side is asked for.
class Weights {
 public:
  Weights(const Graph& graph, const Json& optimizer, uint64_t seed, Device* device = nullptr);

  std::span<float> values() { return whole().first(count_); }
  // The weights, then the state: all that is saved but the clock.
  std::span<float> whole();
  // For a plan: in the device's memory if there is one.
  std::span<const float> in_use();
  uint64_t clock() const { return clock_; }
  void set_clock(uint64_t clock) { clock_ = clock; }
  // Takes what whole() and clock() would be under the optimizer `before`.
  void take_over(std::span<const float> given, const Json& before, uint64_t clock);

  // A statistic's entry in `gradients` is what to add to it. They lie where in_use() does. If
  // there is a `verdict` and it is a refusal, only the clock changes.
  void apply(std::span<const float> gradients, const StepScale& scale, ThreadPool& threads,
             const DeviceVerdict* verdict = nullptr);

 private:
  Optimizer optimizer_;
  size_t count_;
  size_t trained_;
  Buffer<float> buffer_;
  uint64_t clock_ = 0;
  Device* device_;
  std::unique_ptr<DeviceMemory> on_device_;
  std::optional<Side> newer_ = Side::host;  // none if both are alike
};

}  // namespace embertide
