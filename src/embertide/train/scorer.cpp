#include "embertide/train/scorer.h"

#include <cmath>

#include "embertide/base/stopwatch.h"
#include "embertide/compute/scalar_math.h"

namespace embertide {

Scorer::Scorer(std::shared_ptr<Model> model)
    : model_(std::move(model)),
      plan_(model_->graph(), Plan::Mode::inference, model_->store()->threads()),
      metrics_(model_->schema().labels.size()) {}

void Scorer::run(Feed& feed, double seconds,
                 FunctionRef<void(const Batch&, size_t, size_t, float)> take) {
  // Keeping a share of the negatives divides the odds by it.
  const auto correction = static_cast<float>(std::log(model_->schema().negative_rate));
  const Stopwatch clock;
  while (ReadyBatch* ready = feed.next(seconds)) {
    const std::scoped_lock lock(*model_->store());
    model_->store()->resolve(ready->lookup.parts(), Access::read);
    ready->fill_inputs(*model_, plan_);
    feed.look_ahead(*model_->store());
    plan_.forward(model_->weights().values());
    for (size_t row = 0; row < ready->batch.rows; ++row, ++rows_) {
      for (size_t label = 0; label < metrics_.size(); ++label) {
        const float logit = plan_.output().row(row)[label] + correction;
        if (!std::isfinite(logit))
          invalid("the model's output for row ", rows_ + 1, " is not finite");
        take(ready->batch, row, label, logit);
      }
    }
    if (clock.seconds() >= seconds) return;
  }
}

void Scorer::evaluate(Feed& feed, double seconds) {
  run(feed, seconds, [&](const Batch& batch, size_t row, size_t label, float logit) {
    metrics_[label].add(logit, batch.label_matrix().row(row)[label],
                        batch.weights.empty() ? 1 : batch.weights[row]);
  });
}

void Scorer::predict(Feed& feed, double seconds, Buffer<float>& scores) {
  run(feed, seconds,
      [&](const Batch&, size_t, size_t, float logit) { scores.push_back(sigmoid(logit)); });
}

}  // namespace embertide
