#include "embertide/train/trainer.h"

#include "embertide/base/trace.h"

namespace embertide {
namespace {

std::vector<double> label_means(const Model& model) {
  std::vector<double> means;
  for (const Json& label : model.definition()["schema"]["labels"].items()) {
    means.push_back(label.get("mean", 0.0).number());
  }
  return means;
}

}  // namespace

Trainer::Trainer(std::shared_ptr<Model> model, const Json& settings)
    : model_(std::move(model)),
      schedule_(settings),
      clip_norm_(settings.get("clip_norm", 0.0).number()),
      accumulate_(settings.get("accumulate", uint64_t{1}).integer(1)),
      first_step_(settings.get("first_step", uint64_t{0}).integer()),
      network_(*model_, Mode::training),
      step_(*model_->store(), model_->graph().weight_count(), model_->graph().trained_count()),
      labels_(label_means(*model_)) {}

void Trainer::run(Feed& feed, uint64_t step_limit, double seconds) {
  feed.start_run(seconds);
  for (uint64_t done = 0; done < step_limit; ++done) {
    ReadyBatch* ready = feed.next();
    if (ready != nullptr) step(feed, *ready);
    if (ready == nullptr || feed.run_is_over()) return;
  }
}

void Trainer::step(Feed& feed, ReadyBatch& first) {
  std::unique_lock lock(*model_->store());
  const std::vector<Table*> tables =
      accumulate_ > 1 ? model_->store()->tables() : std::vector<Table*>();
  step_.clear(tables);
  if (accumulate_ == 1) {
    const size_t rows = first.all_rows;
    find_gradients(feed, first, 0, 1 / static_cast<float>(rows));
    update(rows, 1);
    return;
  }
  size_t rows = 0;
  size_t batches = 0;
  for (ReadyBatch* ready = &first; ready != nullptr;) {
    find_gradients(feed, *ready, rows, 1);
    rows += ready->all_rows;
    // A generator that feeds the model may use its store.
    lock.unlock();
    ready = nullptr;
    for (++batches; ready == nullptr && batches < accumulate_ && !feed.finished();)
      ready = feed.next();
    lock.lock();
  }
  const Span span(Stage::update);
  step_.take_held(tables);
  step_.scale(1 / static_cast<float>(rows));
  update(rows, batches);
}

void Trainer::find_gradients(Feed& feed, ReadyBatch& ready, size_t rows_before, float scale) {
  const Store& store = *model_->store();
  if (progressive_) progressive_->score(ready);
  Span span(Stage::lookup);
  census_.add(*model_, ready, [&] { network_.take(ready); });
  // The host looks ahead while a device computes, and otherwise the disk reads while the host does.
  if (!network_.on_device()) feed.look_ahead();
  span.enter(Stage::forward);
  network_.train({store.seed(), store.steps(), rows_before + ready.first_row}, scale,
                 step_.dense().written());
  if (network_.on_device()) {
    span.enter(Stage::lookup);
    feed.look_ahead();
    span.enter(Stage::forward);
  }
  const double loss = network_.loss();

  span.enter(Stage::update);
  labels_.add(ready.batch);
  const float fraction =
      static_cast<float>(ready.batch.samples()) / static_cast<float>(ready.all_rows);
  step_.add(ready.trained, network_.field_gradients(), network_.placement(),
            {loss, fraction, accumulate_ > 1});
}

void Trainer::update(size_t rows, size_t batches) {
  Span span(Stage::weights);
  step_.validate([&](const std::string& /*row*/) {
    return cat("training diverged at step ", first_step_ + totals_.steps + 1,
               ": the loss or a gradient is not finite; try a lower learning rate");
  });
  if (clip_norm_ > 0) step_.clip(clip_norm_);
  totals_.rate = rate_ * schedule_.at(first_step_ + totals_.steps);
  const StepScale scale = {.rate = totals_.rate, .rows = rows};
  span.enter(Stage::update);
  step_.apply(
      [&](const Table& table) { return table.settings().optimizer.at(table.clock, scale); });
  span.enter(Stage::weights);
  model_->weights().apply(step_.dense().result(), scale, model_->store()->threads());

  ++totals_.steps;
  totals_.batches += batches;
  totals_.rows += rows;
  totals_.loss += step_.loss();
}

}  // namespace embertide
