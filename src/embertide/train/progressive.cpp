#include "embertide/train/progressive.h"

#include <cmath>
#include <mutex>

#include "embertide/base/error.h"

namespace embertide {
namespace {

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

Progressive::Progressive(std::shared_ptr<Model> model)
    : model_(std::move(model)), network_(*model_, Mode::inference) {
  if (model_->store()->communicator() != nullptr) invalid("progressive scores need one process");
  start_metrics();
}

void Progressive::start_metrics() {
  metrics_.clear();
  for (const LabelFeature& label : model_->schema().labels) metrics_.emplace_back(label);
  rows_ = 0;
}

Matrix Progressive::forward(ReadyBatch& ready) {
  network_.take(ready);
  network_.forward(0);
  return network_.output(0);
}

void Progressive::score(ReadyBatch& ready) {
  const Matrix outputs = forward(ready);
  model_->settle(0, outputs, rows_);
  rows_ += outputs.rows;
  Batch& batch = last_.batch;
  batch.reset(ready.batch.layout);
  batch.append(ready.batch, 0, outputs.rows);
  if (const auto rate = static_cast<float>(model_->schema().negative_rate); rate < 1) {
    while (batch.weights.size() < batch.rows) batch.weights.push_back(1);
    for (size_t row = 0; row < batch.rows; ++row) {
      if (*batch.label_matrix().row(row) <= 0) batch.weights[row] /= rate;
    }
  }
  add_batch(model_->schema(), batch, outputs, metrics_);
}

std::vector<std::map<std::string, double>> Progressive::take_metrics() {
  std::vector<std::map<std::string, double>> values;
  values.reserve(metrics_.size());
  for (Metrics& each : metrics_) values.push_back(each.values());
  start_metrics();
  return values;
}

bool Progressive::is_finite() {
  if (last_.batch.rows > 0) last_.prepare(*model_);
  const std::scoped_lock lock(*model_->store());
  if (!all_finite(model_->weights().values())) return false;
  if (last_.batch.rows == 0) return true;
  const Matrix outputs = forward(last_);
  for (size_t row = 0; row < outputs.rows; ++row) {
    if (!all_finite({outputs.row(row), outputs.cols})) return false;
  }
  return true;
}

}  // namespace embertide
