#include "embertide/train/trainer.h"

#include "embertide/base/error.h"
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

std::map<const Table*, Optimizer> stand_ins_of(Store& store, const Json& by_name) {
  const std::unique_lock lock(store);
  std::map<const Table*, Optimizer> found;
  for (Table* table : store.tables()) {
    const TableSettings& own = table->settings();
    if (!by_name.has(own.name)) continue;
    const Optimizer optimizer(by_name[own.name], OptimizerUse::table);
    if (optimizer.rule() != own.optimizer.rule())
      invalid("table ", in_quotes(own.name), " has the state of another kind of optimizer");
    table->may_decay |= optimizer.decays_rows();
    found.emplace(table, optimizer);
  }
  return found;
}

}  // namespace

Trainer::Trainer(std::shared_ptr<Model> model, const Json& settings)
    : model_(std::move(model)),
      schedule_(settings),
      stand_ins_(stand_ins_of(*model_->store(), settings.get("stand_ins", Json::object({})))),
      network_rate_(settings.get("network_rate", 1.0).number()),
      clip_norm_(settings.get("clip_norm", 0.0).number()),
      accumulate_(settings.get("accumulate", uint64_t{1}).integer(1)),
      first_step_(settings.get("first_step", uint64_t{0}).integer()),
      network_(*model_, Mode::training),
      step_(*model_->store(), model_->graph().weight_count(), model_->graph().trained_count()),
      labels_(label_means(*model_)) {}

void Trainer::run(Feed& feed, uint64_t step_limit, double seconds) {
  feed.start_run(seconds);
  const auto settle_all = [this] {
    if (!network_.on_device()) return;
    const std::scoped_lock lock(*model_->store());
    settle(0);
    step_.forget_verdicts();  // of a step that failed on the host
  };
  try {
    for (uint64_t done = 0; done < step_limit; ++done) {
      ReadyBatch* ready = feed.next();
      if (ready != nullptr) step(feed, *ready);
      if (ready == nullptr || feed.run_is_over()) break;
    }
  } catch (...) {
    settle_all();
    throw;
  }
  settle_all();
}

bool Trainer::stays_on_device() const {
  return network_.on_device() && model_->store()->communicator() == nullptr;
}

void Trainer::start_device(Feed& feed) {
  const Span span(Stage::lookup);
  model_->store()->device()->submit();
  feed.look_ahead();
}

void Trainer::step_of_one(Feed& feed, ReadyBatch& ready) {
  const size_t rows = ready.all_rows;
  find_gradients(feed, ready, 0, 1 / static_cast<float>(rows));
  update(rows, 1);
  if (stays_on_device()) start_device(feed);
  settle(1);
}

void Trainer::step(Feed& feed, ReadyBatch& first) {
  std::unique_lock lock(*model_->store());
  const std::vector<Table*> tables =
      accumulate_ > 1 ? model_->store()->tables() : std::vector<Table*>();
  step_.clear(tables);
  if (accumulate_ == 1) return step_of_one(feed, first);
  size_t rows = 0;
  size_t batches = 0;
  for (ReadyBatch* ready = &first; ready != nullptr;) {
    find_gradients(feed, *ready, rows, 1);
    if (stays_on_device()) start_device(feed);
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
  if (stays_on_device()) model_->store()->device()->submit();
  settle(1);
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
  const bool stays = stays_on_device();
  if (network_.on_device() && !stays) start_device(feed);
  const double loss = stays ? 0 : network_.loss();

  span.enter(Stage::update);
  labels_.add(ready.batch);
  const float fraction =
      static_cast<float>(ready.batch.samples()) / static_cast<float>(ready.all_rows);
  step_.add(ready.trained, network_.field_gradients(), network_.placement(),
            {loss, fraction, accumulate_ > 1,
             stays ? network_.device_losses() : std::span<const double>()});
}

std::string Trainer::refusal() const {
  return cat("training diverged at step ", first_step_ + totals_.steps + 1,
             ": the loss or a gradient is not finite; try a lower learning rate");
}

// Whether a row of 16 bits would overflow is the host's to find, and it waits for that anyway.
void Trainer::update(size_t rows, size_t batches) {
  Span span(Stage::weights);
  const bool late = step_.side() == Side::device && !model_->store()->has_halves();
  if (late) {
    step_.judge_on_device(clip_norm_);
  } else {
    settle(0);
    step_.validate([this](const std::string& /*row*/) { return refusal(); });
    if (clip_norm_ > 0) step_.clip(clip_norm_);
  }
  const double rate = rate_ * schedule_.at(first_step_ + totals_.steps + unsettled_.size());
  const TrainingTotals taken = {1, batches, rows, step_.loss(), rate};
  const StepScale scale = {.rate = rate, .rows = rows};
  span.enter(Stage::update);
  step_.apply([&](const Table& table) {
    const auto other = stand_ins_.find(&table);
    return (other != stand_ins_.end() ? other->second : table.settings().optimizer)
        .at(table.clock, scale);
  });
  span.enter(Stage::weights);
  model_->weights().apply(step_.dense().result(), {.rate = rate * network_rate_, .rows = rows},
                          model_->store()->threads(), step_.device_verdict());
  late ? unsettled_.push_back({taken, step_.tables()}) : count(taken);
}

void Trainer::settle(size_t left) {
  for (; unsettled_.size() > left; unsettled_.pop_front()) {
    const DeviceVerdict verdict = step_.read_verdict();
    if (verdict.refused) {
      for (const Taken& refused : std::exchange(unsettled_, {})) {
        for (Table* table : refused.tables) --table->clock;
        model_->weights().set_clock(model_->weights().clock() - 1);
      }
      step_.forget_verdicts();
      invalid(refusal());
    }
    unsettled_.front().totals.loss = verdict.loss;
    count(unsettled_.front().totals);
  }
}

void Trainer::count(const TrainingTotals& step) {
  totals_ = {totals_.steps + step.steps, totals_.batches + step.batches, totals_.rows + step.rows,
             totals_.loss + step.loss, step.rate};
}

}  // namespace embertide
