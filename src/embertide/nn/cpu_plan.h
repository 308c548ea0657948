#pragma once

#include <mutex>

#include "embertide/base/trace.h"
#include "embertide/nn/cpu_block.h"
#include "embertide/nn/gradient_sums.h"
#include "embertide/nn/plan.h"

namespace embertide {

// A thread takes a block of samples through its inputs, the layers, the loss and the layers again,
// while it is in the cache. Threads wait for each other only at a layer that needs the whole batch.
class CpuPlan final : public Plan {
 public:
  CpuPlan(const Graph& graph, Mode mode, Whole whole, ThreadPool& threads);

  // What it takes for a batch whose ragged tensors have one row for each sample.
  size_t bytes(size_t rows) const;

  void bind(const Extents& extents) override;
  void forward(const PlanWeights& weights, size_t output, BlockTask fill) override;
  void train(const PlanWeights& weights, const StepPlace& place, BlockTask fill, BlockTask loss,
             std::span<float> gradients) override;

 private:
  struct Pass {
    const PlanWeights& weights;
    StepPlace place;
    size_t output = 0;
  };
  using Turn = GradientSums::Turn;

  void each_block(FunctionRef<void(Tensors&, const Turn&)> task);
  void forward_block(const Pass& pass, Layout::Segment segment, Tensors& block) const;
  void backward_block(const Pass& pass, Layout::Segment segment, Tensors& block, const Turn& turn);
  CpuBlock whole_batch(const Pass& pass, size_t node, float* gradients);

  ThreadPool& threads_;
  std::vector<Buffer<float>> arrays_;
  Lanes lanes_;
  GradientSums sums_;
  RowCutter cutter_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Tensors>> idle_blocks_;
};

}  // namespace embertide
