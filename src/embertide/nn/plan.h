#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/buffer.h"
#include "embertide/compute/device_memory.h"
#include "embertide/nn/graph.h"
#include "embertide/nn/runner.h"

namespace embertide {

// The sizes that a batch gives to a graph's symbols.
struct Extents {
  size_t rows = 0;
  // For each ragged dimension, rows + 1 offsets. They are borrowed until the passes end.
  std::map<std::string, std::span<const uint32_t>> ragged;
  std::map<std::string, const uint32_t*> on_device;  // their copies, for a plan there
};

// What random layers draw from.
struct StepPlace {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t first_row = 0;  // of this batch in the global one
};

// The buffers and the schedule for running a graph on one batch at a time. Their layout is decided
// once, and they grow to the largest batch seen. A plan for inference holds no gradients.
class Plan {
 public:
  enum class Mode : uint8_t { inference, training };

  // All arguments must outlive the plan. With a `device`, the tensors, weights and gradients are in
  // its memory, and the passes are only queued.
  Plan(const Graph& graph, Mode mode, ThreadPool& threads, Device* device = nullptr);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // What the tensors take for each row of a batch.
  size_t bytes_a_row() const;
  // Sizes the tensors. The caller then fills the inputs' values.
  void bind(const Extents& extents);
  Matrix value(size_t node) const { return tensors_[node].value; }
  // No data if the node needs no gradient.
  Matrix gradient(size_t node) const { return tensors_[node].gradient; }
  Matrix output(size_t place = 0) const { return value(graph_.outputs().at(place).node); }
  Matrix output_gradient() const { return tensors_.back().gradient; }

  void forward(std::span<const float> weights, const StepPlace& place = {});
  // From the output's gradient to those of the inputs and, laid out like the weights, the layers.
  void backward(std::span<float> weight_gradients);

 private:
  struct Tensor {
    size_t owner = 0;   // the node whose buffers hold it
    size_t column = 0;  // where it starts in them
    Buffer<float> values;
    Buffer<float> gradients;
    Matrix value;
    Matrix gradient;
  };

  void place_tensors();
  void schedule_gradients();
  void bind_tensor(size_t index, size_t rows);

  const Graph& graph_;
  Mode mode_;
  std::vector<Tensor> tensors_;
  std::vector<Frame> frames_;
  std::vector<DeviceMemory> device_buffers_;      // on a device: each node's values and gradients
  std::vector<std::unique_ptr<Runner>> runners_;  // null for an input
};

}  // namespace embertide
