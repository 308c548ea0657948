#include "embertide/serve/export_scorer.h"

namespace embertide {

ExportScorer::ExportScorer(std::shared_ptr<Predictor> predictor)
    : predictor_(std::move(predictor)), known_(predictor_->structure().fields().size()) {
  for (const LabelFeature& label : predictor_->structure().schema().labels)
    metrics_.emplace_back(label);
}

Matrix ExportScorer::forward(const Batch& batch, size_t output) {
  outputs_.resize(batch.rows * predictor_->width(output));
  const Matrix outputs = packed_matrix(outputs_.data(), batch.rows, predictor_->width(output));
  predictor_->forward(batch, rows_, output, outputs, known_);
  rows_ += batch.rows;
  return outputs;
}

void ExportScorer::evaluate(Reader& reader, double seconds) {
  if (const std::shared_ptr<Batch>* batch = reader.next(seconds)) {
    const Schema& schema = predictor_->structure().schema();
    add_batch(schema, **batch, forward(**batch), metrics_);
    census_.add(**batch, schema.layout().dense);
  }
}

void ExportScorer::predict(Reader& reader, double seconds, size_t output, Buffer<float>& scores) {
  if (const std::shared_ptr<Batch>* batch = reader.next(seconds)) {
    const Matrix outputs = forward(**batch, output);
    predictor_->structure().write_scores(output, outputs, scores.extend(outputs_.size()));
  }
}

}  // namespace embertide
