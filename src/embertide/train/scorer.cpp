#include "embertide/train/scorer.h"

#include <mutex>

namespace embertide {

Scorer::Scorer(std::shared_ptr<Model> model)
    : model_(std::move(model)),
      network_(*model_, Mode::inference),
      known_(model_->fields().size()) {
  for (const LabelFeature& label : model_->schema().labels) metrics_.emplace_back(label);
}

void Scorer::run(Feed& feed, double seconds, size_t output,
                 FunctionRef<void(const Batch&, Matrix)> take) {
  feed.start_run(seconds);
  while (ReadyBatch* ready = feed.next()) {
    const std::scoped_lock lock(*model_->store());
    Span span(Stage::lookup);
    network_.take(*ready);
    ready->count_known(*model_, known_);
    if (!network_.on_device()) feed.look_ahead();
    span.enter(Stage::forward);
    all_rows_ += ready->all_rows;
    network_.forward(output);
    if (network_.on_device()) feed.look_ahead();
    const Matrix outputs = network_.output(output);
    model_->settle(output, outputs, rows_);
    rows_ += ready->batch.rows;
    take(ready->batch, outputs);
    if (feed.run_is_over()) return;
  }
}

void Scorer::evaluate(Feed& feed, double seconds) {
  run(feed, seconds, 0, [&](const Batch& batch, Matrix outputs) {
    add_batch(model_->schema(), batch, outputs, metrics_);
    census_.add(batch, model_->schema().layout().dense);
  });
}

Matrix Scorer::forward(const Batch& batch) {
  given_.batch.reset(batch.layout);
  given_.batch.append(batch, 0, batch.rows);
  given_.prepare(*model_);
  const std::scoped_lock lock(*model_->store());
  if (model_->store()->communicator() != nullptr) given_.send_keys(0);
  network_.take(given_);
  given_.count_known(*model_, known_);
  network_.forward(0);
  const Matrix outputs = network_.output(0);
  model_->settle(0, outputs, rows_);
  rows_ += batch.rows;
  return outputs;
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

void Scorer::predict(Feed& feed, double seconds, size_t output, Buffer<float>& scores) {
  run(feed, seconds, output, [&](const Batch&, Matrix outputs) {
    model_->write_scores(output, outputs, scores.extend(outputs.rows * outputs.cols));
  });
}

}  // namespace embertide
