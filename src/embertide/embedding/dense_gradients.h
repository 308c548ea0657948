#pragma once

#include "embertide/compute/device_memory.h"
#include "embertide/store/store.h"

namespace embertide {

// The gradients of a network that steps with the tables, laid out like its weights: first those
// that are `trained`, and then running statistics. Every process has a copy of it.
class DenseGradients {
 public:
  DenseGradients(Store& store, size_t count, size_t trained);

  // For a backward pass to write to, on the store's device if it has one.
  std::span<float> written();
  // Takes what that pass wrote, and keeps it on one side.
  void keep(Side side);
  // The same, for a batch that is a `share` of that over all processes, and perhaps empty.
  void keep_share(float share);
  // Each is on the side where they are kept.
  std::span<float> weights() { return kept().first(trained_); }
  std::span<float> statistics() { return kept().subspan(trained_); }

  // Adds them to those of the step's earlier batches, on the side where they are kept.
  void hold();
  // Keeps that sum on this side, which is the host unless they were held on the device.
  void take_held(Side side);
  bool any_held_on(Side side) const { return batches_held_ > 0 && side_ == side; }
  void drop_held() { batches_held_ = 0; }

  // Starts their sum over the processes. They may not be touched until it has been waited for.
  void start_sum();
  void wait_for_sum();

  // The step's, where written() is, or on the host.
  std::span<float> result();
  std::span<float> result_on_host();

 private:
  float* on_device();
  Matrix as_row(float* values) const { return packed_matrix(values, 1, host_.size()); }
  std::span<float> kept() { return side_ == Side::host ? host_ : written(); }

  Store& store_;
  size_t trained_;
  Side side_ = Side::host;
  Buffer<float> host_;
  Buffer<float> held_;
  size_t batches_held_ = 0;
  std::unique_ptr<DeviceMemory> device_;
  std::unique_ptr<DeviceMemory> held_on_device_;
  std::unique_ptr<Parcel> parcel_;
  std::unique_ptr<Communicator::Request> sum_;
};

}  // namespace embertide
