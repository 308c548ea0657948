#pragma once

#include <optional>

#include "embertide/nn/plan.h"
#include "embertide/train/device_batch.h"
#include "embertide/train/ready_batch.h"

namespace embertide {

// Runs a model's network on ready batches, on the host or on the store's device. The caller holds
// the store's lock.
class Network {
 public:
  // The model must outlive it.
  Network(Model& model, Mode mode);

  // What one for training takes of the host's memory.
  static size_t bytes(const Model& model, size_t rows);

  bool on_device() const { return device_ != nullptr; }
  // Where the trained fields' rows and gradients are.
  Placement& placement() { return *trained_; }

  // Resolves a batch's keys. It must last until the calls below have ended.
  void take(ReadyBatch& ready);

  // For inference. On a device the first only starts the pass.
  void forward(size_t output);
  Matrix output(size_t output);

  // For training: the gradients of the loss times `scale`. On a device the first only queues
  // the passes.
  void train(const StepPlace& place, float scale, std::span<float> weight_gradients);
  double loss();
  // In place of that, which would wait: each row's, on the device.
  std::span<const double> device_losses() const { return device_->losses(); }
  // One for each trained field.
  std::vector<ConstMatrix> field_gradients() const;

 private:
  void gather(bool frozen);
  void fill(const Tensors& block) const;
  void find_loss(const Tensors& block, float scale);

  Model& model_;
  Access access_;
  bool gathers_by_block_;
  std::optional<Graph> apart_;  // what an ensemble is trained as
  std::unique_ptr<Plan> plan_;
  PlanWeights weights_;
  std::unique_ptr<DeviceBatch> device_;
  // Frozen fields have their own, so that neither gather waits for the other.
  std::unique_ptr<Placement> trained_;
  std::unique_ptr<Placement> frozen_;
  ReadyBatch* ready_ = nullptr;
  Buffer<double> losses_;  // by row
};

}  // namespace embertide
