#include "embertide/train/scorer.h"

#include <cmath>

#include "embertide/base/stopwatch.h"
#include "embertide/nn/loss.h"

namespace embertide {

Scorer::Scorer(std::shared_ptr<Model> model)
    : model_(std::move(model)),
      plan_(model_->graph(), Plan::Mode::inference, model_->store()->threads()) {
  for (const LabelFeature& label : model_->schema().labels) metrics_.emplace_back(label);
}

void Scorer::run(Feed& feed, double seconds,
                 FunctionRef<void(const Batch&, size_t, size_t, float*)> take) {
  // Keeping a share of the negatives divides the odds by it.
  const auto correction = static_cast<float>(std::log(model_->schema().negative_rate));
  const Stopwatch clock;
  while (ReadyBatch* ready = feed.next(seconds)) {
    const std::scoped_lock lock(*model_->store());
    ready->fill_inputs(*model_, plan_, Access::read);
    feed.look_ahead(*model_->store());
    plan_.forward(model_->weights().values());
    for (size_t row = 0; row < ready->batch.rows; ++row, ++rows_) {
      float* outputs = plan_.output().row(row);
      if (!std::all_of(outputs, outputs + plan_.output().cols,
                       [](float x) { return std::isfinite(x); })) {
        invalid("the model's output for row ", rows_ + 1, " is not finite");
      }
      *outputs += correction;
      for (size_t label = 0; label < metrics_.size(); ++label) {
        take(ready->batch, row, label, outputs);
        outputs += model_->schema().labels[label].outputs();
      }
    }
    if (clock.seconds() >= seconds) return;
  }
}

void Scorer::evaluate(Feed& feed, double seconds) {
  run(feed, seconds, [&](const Batch& batch, size_t row, size_t label, float* outputs) {
    const bool grouped = batch.ids.size() > model_->schema().sparse.size();
    metrics_[label].add(outputs, batch.label_matrix().row(row)[label],
                        batch.weights.empty() ? 1 : batch.weights[row],
                        grouped ? batch.ids.back().bag(row) : std::span<const Key>());
  });
}

void Scorer::predict(Feed& feed, double seconds, Buffer<float>& scores) {
  run(feed, seconds, [&](const Batch&, size_t, size_t label, float* outputs) {
    to_scores(model_->schema().labels[label], outputs);
    scores.append({outputs, model_->schema().labels[label].outputs()});
  });
}

}  // namespace embertide
