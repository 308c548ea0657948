#include "embertide/train/trainer.h"

#include <cmath>

#include "embertide/nn/loss.h"

namespace embertide {

Trainer::Trainer(std::shared_ptr<Model> model)
    : model_(std::move(model)),
      plan_(model_->graph(), Plan::Mode::training, model_->store()->threads()) {
  weight_gradients_.assign(model_->graph().weight_count(), 0);
}

void Trainer::run(Feed& feed, uint64_t step_limit, double seconds) {
  const Stopwatch clock;
  stage_.lap();
  for (uint64_t done = 0; done < step_limit; ++done) {
    ReadyBatch* ready = feed.next(seconds);
    end_stage("input");
    if (ready != nullptr) step(feed, *ready);
    if (ready == nullptr || clock.seconds() >= seconds) return;
  }
}

void Trainer::step(Feed& feed, ReadyBatch& ready) {
  Store& store = *model_->store();
  const std::scoped_lock lock(store);
  store.resolve(ready.lookup.parts(), Access::train);
  ready.fill_inputs(*model_, plan_);
  feed.look_ahead(store);
  end_stage("lookup");

  const double loss = forward(ready.batch);
  end_stage("forward");
  plan_.backward(weight_gradients_);
  end_stage("backward");

  if (!std::isfinite(loss) || !Weights::acceptable(weight_gradients_, store.threads())) {
    invalid("training diverged at step ", store.steps() + 1,
            ": the loss or a gradient is not finite; try a lower learning rate");
  }
  sum_row_gradients(ready.lookup);
  store.validate(ready.lookup.parts());
  store.apply(ready.lookup.parts());
  model_->weights().apply(weight_gradients_, store.threads());
  end_stage("update");

  ++totals_.steps;
  totals_.rows += ready.batch.rows;
  totals_.loss += loss;
}

double Trainer::forward(const Batch& batch) {
  const Store& store = *model_->store();
  plan_.forward(model_->weights().values(), {.seed = store.seed(), .step = store.steps()});
  return binary_cross_entropy(plan_.output(), batch.label_matrix(), batch.weights,
                              1 / static_cast<float>(batch.rows), plan_.output_gradient());
}

void Trainer::sum_row_gradients(PackedLookup& lookup) {
  std::vector<ConstMatrix> gradients;
  gradients.reserve(model_->fields().size());
  for (const Field& field : model_->fields()) {
    gradients.push_back(field.in(plan_.gradient(field.input)));
  }
  lookup.sum_gradients(gradients, row_gradients_, model_->store()->threads());
}

}  // namespace embertide
