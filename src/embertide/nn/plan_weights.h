#pragma once

#include "embertide/base/thread_pool.h"
#include "embertide/compute/product.h"
#include "embertide/nn/layout.h"

namespace embertide {

// Whether the CPU multiplies by a layer's weights in panels. One unit would fill a sixteenth of
// one, and is bound by memory anyway.
inline bool has_packed_product(const Node& node) {
  return node.layer && node.layer->follows_product() && node.shape.width() > 1;
}

// A network's weights as plans read them: on the CPU, with each product's packed for the passes of
// a mode. Any number of plans may share it while it does not change.
class PlanWeights {
 public:
  // The graph must outlive it. `products` is null for plans on a device.
  PlanWeights(const Graph& graph, Mode mode, const ProductKernels* products);

  // Borrows the values. It is needed again whenever they have changed.
  void take(std::span<const float> values, ThreadPool& threads);

  const float* values() const { return values_; }
  const ProductKernels& products() const { return *products_; }
  // What a node's input is multiplied by, and what its output's gradient is.
  const PackedPanels& forward(size_t node) const { return packed_[2 * node]; }
  const PackedPanels& backward(size_t node) const { return packed_[2 * node + 1]; }

 private:
  // Some columns of one of `packed_`.
  struct Task {
    size_t factor, begin, end;
  };

  Factor source(size_t factor) const;
  void add(size_t factor);

  const Graph& graph_;
  const ProductKernels* products_;
  const float* values_ = nullptr;
  std::vector<PackedPanels> packed_;
  std::vector<Task> tasks_;
};

}  // namespace embertide
