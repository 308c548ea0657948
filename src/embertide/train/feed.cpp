#include "embertide/train/feed.h"

namespace embertide {
namespace {

// Two batches keep the disk busy, and a third is being prepared.
constexpr size_t batches_hinted = 2;
constexpr size_t batches_ahead = 3;

Feed::Producer producer(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
                        const ReadOrder& order, bool labelled) {
  Schema schema = model->schema();
  if (!labelled) schema.labels.clear();
  auto reader = std::make_shared<BatchReader>(source, std::move(schema), order);
  return [model = std::move(model), reader](ReadyBatch& ready, const std::atomic<bool>& cancelled) {
    if (!reader->next(ready.batch, cancelled)) return false;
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
    batch.ids[field.column].ensure_offsets();
    extents.ragged[model.schema().ids[field.column]] = batch.ids[field.column].offsets;
  }
  std::vector<FieldIds> fields;
  fields.reserve(model.fields().size());
  for (const Field& field : model.fields()) {
    const IdColumn& column = batch.ids[field.column];
    fields.push_back({.table = field.table, .keys = column.keys, .pooling = field.pooling});
    if (!field.sequence) fields.back().offsets = column.offsets;
  }
  lookup.prepare(fields, model.store()->threads());
}

void ReadyBatch::fill_inputs(const Model& model, Plan& plan) const {
  plan.bind(extents);
  std::vector<Matrix> outputs;
  outputs.reserve(model.fields().size());
  for (const Field& field : model.fields()) outputs.push_back(field.in(plan.value(field.input)));
  lookup.gather(outputs, model.store()->threads());
  for (const size_t input : model.dense_inputs()) {
    kernels().dense.copy(batch.dense_matrix(), plan.value(input), false);
  }
}

Feed::Feed(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
           const ReadOrder& order, bool labelled)
    : Prefetcher(batches_ahead, producer(std::move(model), source, order, labelled)) {}

void Feed::look_ahead(Store& store) {
  for (size_t distance = 1; distance <= batches_hinted; ++distance) {
    ReadyBatch* coming = peek(distance);
    if (coming == nullptr) return;
    if (!std::exchange(coming->hinted, true)) store.prefetch(coming->lookup.parts());
  }
}

}  // namespace embertide
