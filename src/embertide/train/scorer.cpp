#include "embertide/train/scorer.h"

#include <cmath>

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
  feed.start_run(seconds);
  while (ReadyBatch* ready = feed.next()) {
    const std::scoped_lock lock(*model_->store());
    ready->fill_inputs(*model_, plan_, Access::read);
    feed.look_ahead();
    all_rows_ += ready->all_rows;
    if (ready->batch.rows > 0) plan_.forward(model_->weights().values());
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
    if (feed.run_is_over()) return;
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

// One process at a time, so that memory does not grow with their number.
void Scorer::gather_metrics() {
  Communicator* communicator = model_->store()->communicator();
  for (size_t rank = 1; communicator != nullptr && rank < communicator->ranks(); ++rank) {
    for (Metrics& metrics : metrics_) {
      std::vector<std::string> sent(communicator->ranks());
      if (communicator->rank() == rank) sent[0] = metrics.packed();
      const std::vector<std::string> received = communicator->swap_texts(sent);
      if (communicator->rank() == 0) metrics.add_packed(received[rank]);
    }
  }
}

void Scorer::predict(Feed& feed, double seconds, Buffer<float>& scores) {
  run(feed, seconds, [&](const Batch&, size_t, size_t label, float* outputs) {
    to_scores(model_->schema().labels[label], outputs);
    scores.append({outputs, model_->schema().labels[label].outputs()});
  });
}

}  // namespace embertide
