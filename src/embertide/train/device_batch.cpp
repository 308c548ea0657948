#include "embertide/train/device_batch.h"

#include <numeric>

#include "embertide/base/trace.h"

namespace embertide {

DeviceBatch::DeviceBatch(const Model& model)
    : model_(model), device_(*model.store()->device()), inputs_(device_), results_(device_) {}

std::unique_ptr<DeviceBatch> DeviceBatch::of(const Model& model) {
  return model.store()->device() != nullptr ? std::make_unique<DeviceBatch>(model) : nullptr;
}

void DeviceBatch::bind(const Batch& batch, Extents extents, Plan& plan) {
  const Span span(Stage::device);
  inputs_.reset();
  for (const auto& [name, offsets] : extents.ragged) extents.on_device[name] = inputs_.put(offsets);
  plan.bind(extents);
  dense_.clear();
  model_.fill_dense(batch.dense_matrix(), [&](size_t input) {
    const Matrix value = plan.batch().value(input);
    const Twin<float> twin = inputs_.make<float>(value.rows * value.cols);
    dense_.emplace_back(packed_matrix(twin.device, value.rows, value.cols), value);
    return packed_matrix(twin.host, value.rows, value.cols);
  });
  loss_ = {
      .truth = packed_matrix(inputs_.put<float>(batch.labels), batch.rows, batch.layout.labels),
      .weights = inputs_.put<float>(batch.weights)};
}

void DeviceBatch::send() {
  inputs_.send();
  for (const auto& [sent, value] : dense_) device_.copy_matrix(sent, value, false);
}

void DeviceBatch::start_loss(const Tensors& tensors, float scale) {
  results_.reset();
  losses_ = results_.make<double>(tensors.output().rows);
  loss_.outputs = tensors.output();
  loss_.scale = scale;
  loss_.gradient = tensors.output_gradient();
  loss_.losses = losses_.device;
  find_losses(model_.schema().labels, loss_, &device_);
}

double DeviceBatch::loss() {
  device_.wait(results_.receive());
  return std::accumulate(losses_.host, losses_.host + losses().size(), 0.0);
}

Matrix DeviceBatch::to_host(Matrix output) {
  results_.reset();
  const Twin<float> twin = results_.make<float>(output.rows * output.cols);
  device_.copy_matrix(output, packed_matrix(twin.device, output.rows, output.cols), false);
  device_.wait(results_.receive());
  return packed_matrix(twin.host, output.rows, output.cols);
}

}  // namespace embertide
