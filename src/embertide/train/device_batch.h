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

  // Sizes the plan, and sends all of the batch but its ids.
  void bind(const Batch& batch, Extents extents, Plan& plan);

  // Gives the output its gradient. loss() then waits for the sum over the rows.
  void start_loss(const Tensors& tensors, float scale);
  double loss();
  // Waits for one of the plan's outputs, and returns a copy on the host.
  Matrix to_host(Matrix output);

 private:
  const Model& model_;
  Device& device_;
  Parcel inputs_;
  Parcel results_;
  LossJob loss_;
  std::span<const double> losses_;
  Mark losses_came_;
};

}  // namespace embertide
