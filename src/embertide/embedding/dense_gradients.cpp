#include "embertide/embedding/dense_gradients.h"

namespace embertide {

DenseGradients::DenseGradients(Store& store, size_t count, size_t trained)
    : store_(store), trained_(trained) {
  host_.assign(count, 0);
}

std::span<float> DenseGradients::written() {
  if (store_.device() == nullptr) return host_;
  return {on_device(), host_.size()};
}

float* DenseGradients::on_device() {
  if (!device_) {
    device_ = std::make_unique<DeviceMemory>(*store_.device());
    held_on_device_ = std::make_unique<DeviceMemory>(*store_.device());
    parcel_ = std::make_unique<Parcel>(*store_.device());
    // No layer writes the padding between its parameters.
    parcel_->upload(std::vector<float>(host_.size()), device_->floats(host_.size()));
  }
  return device_->floats();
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
  const bool more = batches_held_++ > 0;
  if (side_ == Side::device) {
    const Matrix own = as_row(on_device());
    return store_.device()->copy_matrix(own, as_row(held_on_device_->floats(host_.size())), more);
  }
  held_.resize(host_.size());
  kernels().dense.copy(as_row(host_.data()), as_row(held_.data()), more);
}

void DenseGradients::take_held(Side side) {
  if (batches_held_ == 0) return;
  const auto batches = static_cast<float>(batches_held_);
  if (side_ == Side::device) {
    Device& device = *store_.device();
    device.copy_matrix(as_row(held_on_device_->floats()), as_row(on_device()), false);
    parcel_->reset();
    const Runs<DeviceValues> changes =
        parcel_->put(std::vector<DeviceValues>{{0, statistics().data()}}, statistics().size());
    parcel_->send();
    device.scale(changes, 1 / batches, nullptr);
    return keep(side);
  }
  std::ranges::copy(held_, host_.begin());
  for (float& change : statistics()) change /= batches;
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
