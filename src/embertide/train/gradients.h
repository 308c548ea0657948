#pragma once

#include <map>

#include "embertide/embedding/pending_gradients.h"
#include "embertide/train/device_gradients.h"
#include "embertide/train/ready_batch.h"

namespace embertide {

// A step's gradients, of the tables and of the network. The caller holds the store's lock. With a
// sharded model all calls but the first three are collective, and give the same on every process.
//
// Gradients that are found on a device stay there, unless they must join those of other batches or
// processes.
class Gradients {
 public:
  Gradients(Model& model, DeviceBatch* batch);

  // For the backward pass to write to. Laid out like the model's weights.
  std::span<float> network();
  std::span<float> network_on_host();
  void clear();
  // Takes a batch's loss and the gradients of its trained fields, once network() has the rest. If
  // it is one of `several` in the step, all are put aside until bring_back().
  void add(ReadyBatch& ready, std::span<const ConstMatrix> fields, double loss, bool several);
  // Makes their sums the step's gradients. The layers' statistics are averaged.
  void bring_back();

  // Summed over rows.
  double loss() const { return loss_; }
  // Whether that and every gradient is finite, and the gradients are within `max_gradient`.
  bool acceptable();
  // The L2 norm over all rows and weights.
  double norm();
  void scale(float factor);
  void apply(const StepScale& scale);
  // Waits until no other process is using network().
  void settle();

 private:
  void sum_on_device(ReadyBatch& ready, std::span<const ConstMatrix> fields, bool several);
  DeviceGradients& device();
  void share(ReadyBatch& ready, double loss, bool several);
  void set_aside();
  std::vector<std::span<float>> runs(std::span<float> network);
  bool within(float limit);
  double squares(std::span<const std::span<float>> all);

  Model& model_;
  Store& store_;
  Communicator* communicator_;
  Buffer<float> network_;
  Buffer<float> rows_;
  std::vector<KeyPart> parts_;
  double loss_ = 0;
  size_t batches_aside_ = 0;
  Buffer<float> network_aside_;
  std::map<uint16_t, PendingGradients> rows_aside_;  // by table number
  // For a model on a device.
  DeviceBatch* batch_;
  std::unique_ptr<DeviceGradients> device_;
  Side side_ = Side::host;
  std::span<float> device_rows_;
  double squares_ = 0;
  // For a sharded model.
  bool refused_ = false;
  std::unique_ptr<Communicator::Request> reduction_;
};

}  // namespace embertide
