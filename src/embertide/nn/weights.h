#pragma once

#include <span>

#include "embertide/compute/optimizer.h"
#include "embertide/nn/graph.h"

namespace embertide {

// All of a network's weights and their optimizer state, in one buffer.
class Weights {
 public:
  Weights(const Graph& graph, const Json& optimizer, uint64_t seed);

  std::span<float> values() { return {buffer_.data(), count_}; }
  // The weights, then the state: all that is saved but the clock.
  std::span<float> whole() { return buffer_; }
  uint64_t clock() const { return clock_; }
  void set_clock(uint64_t clock) { clock_ = clock; }

  // A statistic's entry in `gradients` is what to add to it.
  void apply(std::span<const float> gradients, const StepScale& scale, ThreadPool& threads);

 private:
  Optimizer optimizer_;
  size_t count_;
  size_t trained_;
  Buffer<float> buffer_;
  uint64_t clock_ = 0;
};

}  // namespace embertide
