#include "embertide/embedding/dense_gradients.h"

namespace embertide {

DenseGradients::DenseGradients(Store& store, size_t count, size_t trained)
    : store_(store), trained_(trained) {
  host_.assign(count, 0);
}

std::span<float> DenseGradients::written() {
  if (store_.device() == nullptr) return host_;
  if (!device_) {
    device_ = std::make_unique<DeviceMemory>(*store_.device());
    parcel_ = std::make_unique<Parcel>(*store_.device());
    // No layer writes the padding between its parameters.
    parcel_->upload(std::vector<float>(host_.size()), device_->floats(host_.size()));
  }
  return {device_->floats(), host_.size()};
}

void DenseGradients::keep(Side side) {
  side_ = side;
  if (side == Side::host && device_) parcel_->download(device_->floats(), host_);
}

void DenseGradients::keep_share(float share) {
  keep(Side::host);
  if (share == 0) std::ranges::fill(host_, 0.0F);
  for (float& change : statistics()) change *= share;
}

void DenseGradients::hold() {
  held_.resize(host_.size());
  kernels().dense.copy(packed_matrix(host_.data(), 1, host_.size()),
                       packed_matrix(held_.data(), 1, host_.size()), batches_held_++ > 0);
}

void DenseGradients::take_held() {
  if (batches_held_ == 0) return;
  std::ranges::copy(held_, host_.begin());
  for (float& change : statistics()) change /= static_cast<float>(batches_held_);
  start_sum();
}

void DenseGradients::start_sum() {
  if (store_.communicator() != nullptr) sum_ = store_.communicator()->start_all_reduce(host_);
}

void DenseGradients::wait_for_sum() {
  if (const std::unique_ptr<Communicator::Request> request = std::move(sum_)) request->wait();
}

std::span<float> DenseGradients::result() {
  wait_for_sum();
  const std::span<float> values = written();
  if (side_ == Side::host && device_) parcel_->upload(host_, values.data());
  return values;
}

std::span<float> DenseGradients::result_on_host() {
  if (side_ == Side::device) parcel_->download(device_->floats(), host_);
  return host_;
}

}  // namespace embertide
