#pragma once

#include <memory>

#include "embertide/nn/plan_weights.h"
#include "embertide/nn/tensors.h"

namespace embertide {

class Device;

// The buffers and the schedule for running a graph on one batch at a time. They grow to the largest
// batch seen. A plan for inference holds no gradients.
class Plan {
 public:
  // The caller's work on a block. Threads do it for several at once.
  using BlockTask = FunctionRef<void(const Tensors&)>;

  // All arguments must outlive the plan. With a `device`, the tensors, weights and gradients are in
  // its memory, the one block is the batch, and the passes are only queued.
  static std::unique_ptr<Plan> of(const Graph& graph, Mode mode, Whole whole, ThreadPool& threads,
                                  Device* device = nullptr);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  // Sizes the tensors.
  virtual void bind(const Extents& extents) = 0;
  // Has the tensors that are whole.
  const Tensors& batch() const { return batch_; }

  // For inference, as far as one of the graph's outputs. `fill` writes the inputs that the caller
  // has not written already.
  virtual void forward(const PlanWeights& weights, size_t output, BlockTask fill) = 0;
  // For training. `loss` gives the output its gradient, which leads to those of the inputs and,
  // laid out like the weights, of the layers.
  virtual void train(const PlanWeights& weights, const StepPlace& place, BlockTask fill,
                     BlockTask loss, std::span<float> gradients) = 0;

 protected:
  Plan(const Graph& graph, Mode mode, Whole whole) : layout_(graph, mode, whole), batch_(layout_) {}

  Layout layout_;
  Tensors batch_;
};

}  // namespace embertide
