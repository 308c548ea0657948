#pragma once

#include "embertide/compute/device_memory.h"
#include "embertide/nn/plan.h"
#include "embertide/train/model.h"

namespace embertide {

// Carries a model's batches to a plan on its device, and their losses and outputs back. The caller
// holds the store's lock.
class DeviceBatch {
 public:
  explicit DeviceBatch(const Model& model);

  // Null for a model without a device.
  static std::unique_ptr<DeviceBatch> of(const Model& model);

  // Sizes the plan, and packs all of the batch but its ids. The second queues that for the plan.
  void bind(const Batch& batch, Extents extents, Plan& plan);
  void send();

  // Gives the output its gradient, and each row its loss on the device.
  void start_loss(const Tensors& tensors, float scale);
  std::span<const double> losses() const { return {losses_.device, loss_.outputs.rows}; }
  // Waits for their sum.
  double loss();
  // Waits for one of the plan's outputs, and returns a copy on the host.
  Matrix to_host(Matrix output);

 private:
  const Model& model_;
  Device& device_;
  Parcel inputs_;
  Parcel results_;
  LossJob loss_;
  std::vector<std::pair<ConstMatrix, Matrix>> dense_;  // as sent, and in the plan
  Twin<double> losses_;
};

}  // namespace embertide
