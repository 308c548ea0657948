#pragma once

// The kernels are compiled by nvcc for a GPU, or by the host's compiler for an emulated one. Below
// them is a runtime: cuda_runtime.cpp or emulated_runtime.cpp.

#include <functional>

#include "embertide/nn/runner.h"

namespace embertide {

class Backend : public NetworkDevice {
 public:
  // What the runtime has for a stream: a cudaStream_t, or an EmulatedStream.
  virtual void* native(Stream stream) = 0;

  void stage_rows(float* const* rows, Matrix staged, bool swap) final;
  void gather(const DeviceGather& job) final;
  void sum_gradients(const DeviceSums& job) final;
  void update_rows(const Runs<DeviceRowUpdate>& job) final;
  void update_weights(const DeviceWeightUpdate& job) final;
  void survey(std::span<const float> values, float limit, float* sums) final;
  void scale(ConstMatrix in, float factor, Matrix out) final;
  std::unique_ptr<Runner> make_runner(const Node& node) final;
  void add_loss(const std::string& name, const LossJob& job) final;
};

class EmulatedStream {
 public:
  virtual ~EmulatedStream() = default;
  virtual void queue(std::function<void()> work) = 0;
};

}  // namespace embertide
