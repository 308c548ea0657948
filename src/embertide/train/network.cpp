#include "embertide/train/network.h"

#include <numeric>

#include "embertide/nn/cpu_plan.h"
#include "embertide/nn/members.h"

namespace embertide {
namespace {

// Rows must stay where they are while the blocks run. Resolving the trained fields' keys may evict
// the frozen fields' rows.
bool can_gather_by_block(const Model& model) {
  return model.store()->device() == nullptr && model.store()->communicator() == nullptr &&
         std::ranges::none_of(model.fields(), &Field::frozen);
}

Whole whole_tensors(const Model& model) {
  return can_gather_by_block(model) ? Whole::needed : Whole::inputs;
}

}  // namespace

Network::Network(Model& model, Mode mode)
    : model_(model),
      access_(mode == Mode::training ? Access::train : Access::read),
      gathers_by_block_(can_gather_by_block(model)),
      apart_(mode == Mode::training ? with_members_apart(model.graph()) : std::nullopt),
      plan_(Plan::of(apart_ ? *apart_ : model.graph(), mode, whole_tensors(model),
                     model.store()->threads(), model.store()->device())),
      weights_(apart_ ? *apart_ : model.graph(), mode, model.products()),
      device_(DeviceBatch::of(model)),
      trained_(Placement::of(*model.store(), device_ ? Side::device : Side::host)),
      frozen_(Placement::of(*model.store(), trained_->side())) {}

size_t Network::bytes(const Model& model, size_t rows) {
  const size_t gradients = model.graph().weight_count() * sizeof(float);
  if (model.store()->device() != nullptr) return gradients;
  const CpuPlan plan(model.graph(), Mode::training, whole_tensors(model), model.store()->threads());
  // The weights are packed for each direction.
  return 3 * gradients + plan.bytes(rows);
}

void Network::take(ReadyBatch& ready) {
  ready_ = &ready;
  device_ ? device_->bind(ready.batch, ready.extents(), *plan_) : plan_->bind(ready.extents());
  if (gathers_by_block_) return model_.store()->resolve(ready.trained.keys().parts(), access_);
  gather(true);
  gather(false);
}

void Network::gather(bool frozen) {
  std::vector<Matrix> outputs;
  for (const Field& field : model_.fields()) {
    if (field.frozen == frozen) outputs.push_back(field.in(plan_->batch().value(field.input)));
  }
  if (outputs.empty()) return;
  frozen ? ready_->frozen.gather(Access::read, outputs, *frozen_)
         : ready_->trained.gather(access_, outputs, *trained_);
}

void Network::fill(const Tensors& block) const {
  if (device_) return device_->send();
  const auto [begin, end] = block.samples();
  model_.fill_dense(ready_->batch.dense_matrix().row_range(begin, end),
                    [&](size_t input) { return block.value(input); });
  if (!gathers_by_block_) return;
  ready_->trained.keys().gather_block([&](size_t index) {
    const Field& field = model_.fields()[index];
    return PackedLookup::Bags{block.rows(field.input).begin, field.in(block.value(field.input))};
  });
}

void Network::forward(size_t output) {
  if (ready_->batch.rows == 0) return;
  weights_.take(model_.weights().in_use(), model_.store()->threads());
  plan_->forward(weights_, output, [this](const Tensors& block) { fill(block); });
  if (device_) model_.store()->device()->submit();
}

Matrix Network::output(size_t output) {
  const Matrix values = plan_->batch().output(output);
  return device_ ? device_->to_host(values) : values;
}

void Network::train(const StepPlace& place, float scale, std::span<float> weight_gradients) {
  losses_.resize(ready_->batch.rows);
  if (losses_.empty()) return;
  weights_.take(model_.weights().in_use(), model_.store()->threads());
  plan_->train(
      weights_, place, [this](const Tensors& block) { fill(block); },
      [&](const Tensors& block) {
        device_ ? device_->start_loss(block, scale) : find_loss(block, scale);
      },
      weight_gradients);
}

void Network::find_loss(const Tensors& block, float scale) {
  const Batch& batch = ready_->batch;
  const auto [begin, end] = block.samples();
  const float* weights = batch.weights.empty() ? nullptr : &batch.weights[begin];
  find_losses(model_.schema().labels,
              {batch.label_matrix().row_range(begin, end), weights, block.output(), scale,
               block.output_gradient(), &losses_[begin]},
              nullptr);
}

double Network::loss() {
  if (device_ && !losses_.empty()) return device_->loss();
  return std::accumulate(losses_.begin(), losses_.end(), 0.0);
}

std::vector<ConstMatrix> Network::field_gradients() const {
  std::vector<ConstMatrix> gradients;
  for (const Field& field : model_.fields()) {
    if (!field.frozen) gradients.push_back(field.in(plan_->batch().gradient(field.input)));
  }
  return gradients;
}

}  // namespace embertide
