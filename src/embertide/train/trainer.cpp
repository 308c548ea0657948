#include "embertide/train/trainer.h"

#include <cmath>

#include "embertide/nn/loss.h"

namespace embertide {

Trainer::Trainer(std::shared_ptr<Model> model, const Json& settings)
    : model_(std::move(model)),
      schedule_(settings),
      clip_norm_(settings.get("clip_norm", 0.0).number()),
      accumulate_(settings.get("accumulate", uint64_t{1}).integer(1)),
      first_step_(settings.get("first_step", uint64_t{0}).integer()),
      plan_(model_->graph(), Plan::Mode::training, model_->store()->threads()),
      gradients_(*model_) {}

void Trainer::run(Feed& feed, uint64_t step_limit, double seconds) {
  const Stopwatch clock;
  stage_.lap();
  for (uint64_t done = 0; done < step_limit; ++done) {
    ReadyBatch* ready = feed.next(seconds);
    end_stage("input");
    if (ready != nullptr) step(feed, *ready);
    if (ready == nullptr || feed.finished() || clock.seconds() >= seconds) return;
  }
}

void Trainer::step(Feed& feed, ReadyBatch& first) {
  std::unique_lock lock(*model_->store());
  gradients_.clear();
  if (accumulate_ == 1) {
    const size_t rows = first.batch.rows;
    update(find_gradients(feed, first, 0, 1 / static_cast<float>(rows)), rows, 1);
    return;
  }
  double loss = 0;
  size_t rows = 0;
  size_t batches = 0;
  for (ReadyBatch* ready = &first; ready != nullptr;) {
    loss += find_gradients(feed, *ready, rows, 1);
    gradients_.set_aside();
    rows += ready->batch.rows;
    // A generator that feeds the model may use its store.
    lock.unlock();
    ready = nullptr;
    for (++batches; ready == nullptr && batches < accumulate_ && !feed.finished();)
      ready = feed.next(1);
    end_stage("input");
    lock.lock();
  }
  gradients_.bring_back();
  gradients_.scale(1 / static_cast<float>(rows));
  update(loss, rows, batches);
}

double Trainer::find_gradients(Feed& feed, ReadyBatch& ready, size_t rows_before, float scale) {
  Store& store = *model_->store();
  ready.fill_inputs(*model_, plan_, Access::train);
  feed.look_ahead(store);
  end_stage("lookup");

  plan_.forward(model_->weights().values(), {store.seed(), store.steps(), rows_before});
  const double loss = batch_loss(model_->schema().labels, plan_.output(), ready.batch, scale,
                                 plan_.output_gradient());
  end_stage("forward");
  plan_.backward(gradients_.network());
  end_stage("backward");

  std::vector<ConstMatrix> outputs;
  outputs.reserve(model_->fields().size());
  for (const Field& field : model_->fields()) {
    if (!field.frozen) outputs.push_back(field.in(plan_.gradient(field.input)));
  }
  ready.trained.sum_gradients(outputs, row_gradients_, store.threads());
  gradients_.set_rows(ready.trained.parts());
  end_stage("update");
  return loss;
}

void Trainer::update(double loss, size_t rows, size_t batches) {
  if (!std::isfinite(loss) || !gradients_.acceptable()) {
    invalid("training diverged at step ", first_step_ + totals_.steps + 1,
            ": the loss or a gradient is not finite; try a lower learning rate");
  }
  if (clip_norm_ > 0) {
    const double factor = clip_norm_ / (gradients_.norm() + 1e-6);
    if (factor < 1) gradients_.scale(static_cast<float>(factor));
  }
  totals_.rate = rate_ * schedule_.at(first_step_ + totals_.steps);
  gradients_.apply({.rate = totals_.rate, .rows = rows});
  end_stage("update");

  ++totals_.steps;
  totals_.batches += batches;
  totals_.rows += rows;
  totals_.loss += loss;
}

}  // namespace embertide
