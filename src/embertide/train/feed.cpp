#include "embertide/train/feed.h"

namespace embertide {
namespace {

// Two batches keep the disk busy, and a third is being prepared.
constexpr size_t batches_hinted = 2;
constexpr size_t batches_ahead = 3;

Feed::Producer producer(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
                        const ReadOrder& order, Targets targets) {
  auto reader =
      std::make_shared<BatchReader>(source, Schema(model->definition()["schema"], targets), order);
  return [model = std::move(model), reader](ReadyBatch& ready, const std::atomic<bool>& cancelled) {
    // A rank's slice of the last batch may be empty.
    do {
      if (!reader->next(ready.batch, cancelled)) return false;
    } while (ready.batch.rows == 0);
    ready.prepare(*model);
    return true;
  };
}

}  // namespace

void ReadyBatch::prepare(const Model& model) {
  hinted = false;
  extents.rows = batch.rows;
  for (const Field& field : model.fields()) {
    if (!field.sequence) continue;
    batch.ids[field.feature].ensure_offsets();
    extents.ragged[model.schema().sparse[field.feature].name] = batch.ids[field.feature].offsets;
  }
  std::vector<FieldIds> fields;
  fields.reserve(model.fields().size());
  for (const Field& field : model.fields()) {
    const IdColumn& column = batch.ids[field.feature];
    fields.push_back({.table = field.table, .keys = column.keys, .pooling = field.pooling});
    if (field.sequence) continue;
    fields.back().offsets = column.offsets;
    fields.back().weights = column.weights;
  }
  lookup.prepare(fields, model.store()->threads());
}

void ReadyBatch::fill_inputs(const Model& model, Plan& plan) const {
  plan.bind(extents);
  std::vector<Matrix> outputs;
  outputs.reserve(model.fields().size());
  for (const Field& field : model.fields()) outputs.push_back(field.in(plan.value(field.input)));
  lookup.gather(outputs, model.store()->threads());
  for (const auto& [input, sources] : model.dense_inputs()) {
    const ConstMatrix given = batch.dense_matrix();
    const Matrix out = plan.value(input);
    for (size_t row = 0; row < given.rows; ++row) {
      for (size_t i = 0; i < sources.size(); ++i) out.row(row)[i] = given.row(row)[sources[i]];
    }
  }
}

Feed::Feed(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
           const ReadOrder& order, Targets targets)
    : Prefetcher(batches_ahead, producer(std::move(model), source, order, targets)) {}

void Feed::look_ahead(Store& store) {
  for (size_t distance = 1; distance <= batches_hinted; ++distance) {
    ReadyBatch* coming = peek(distance);
    if (coming == nullptr) return;
    if (!std::exchange(coming->hinted, true)) store.prefetch(coming->lookup.parts());
  }
}

}  // namespace embertide
