#include "embertide/train/feed.h"

namespace embertide {
namespace {

// Two batches keep the disk busy, and a third is being prepared.
constexpr size_t batches_hinted = 2;
constexpr size_t batches_ahead = 3;

Feed::Producer producer(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
                        const ReadOrder& order, Schema schema) {
  auto reader = std::make_shared<BatchReader>(source, std::move(schema), order);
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
    while (field.weighted && singles.size() <= batch.ids[field.feature].keys.size()) {
      singles.push_back(static_cast<uint32_t>(singles.size()));
    }
  }
  for (const bool is_frozen : {false, true}) {
    std::vector<FieldIds> fields;
    for (const Field& field : model.fields()) {
      if (field.frozen != is_frozen) continue;
      const IdColumn& column = batch.ids[field.feature];
      fields.push_back({.table = field.table, .keys = column.keys, .pooling = field.pooling});
      if (!field.weighted) continue;
      fields.back().offsets =
          field.sequence ? std::span<const uint32_t>(singles).first(column.keys.size() + 1) : column.offsets;
      fields.back().weights = column.weights;
    }
    (is_frozen ? frozen : trained).prepare(fields, model.store()->threads());
  }
}

void ReadyBatch::fill_inputs(const Model& model, Plan& plan, Access access) {
  plan.bind(extents);
  for (const bool is_frozen : {true, false}) {
    std::vector<Matrix> outputs;
    for (const Field& field : model.fields()) {
      if (field.frozen == is_frozen) outputs.push_back(field.in(plan.value(field.input)));
    }
    if (outputs.empty()) continue;
    PackedLookup& lookup = is_frozen ? frozen : trained;
    model.store()->resolve(lookup.parts(), is_frozen ? Access::read : access);
    lookup.gather(outputs, model.store()->threads());
  }
  for (const auto& [input, sources] : model.dense_inputs()) {
    const ConstMatrix given = batch.dense_matrix();
    const Matrix out = plan.value(input);
    for (size_t row = 0; row < given.rows; ++row) {
      for (size_t i = 0; i < sources.size(); ++i) out.row(row)[i] = given.row(row)[sources[i]];
    }
  }
}

Feed::Feed(std::shared_ptr<const Model> model, const std::shared_ptr<Source>& source,
           const ReadOrder& order, Schema schema)
    : Prefetcher(batches_ahead, producer(std::move(model), source, order, std::move(schema))) {}

void Feed::look_ahead(Store& store) {
  for (size_t distance = 1; distance <= batches_hinted; ++distance) {
    ReadyBatch* coming = peek(distance);
    if (coming == nullptr) return;
    if (std::exchange(coming->hinted, true)) continue;
    std::vector<KeyPart> parts(coming->trained.parts().begin(), coming->trained.parts().end());
    parts.insert(parts.end(), coming->frozen.parts().begin(), coming->frozen.parts().end());
    store.prefetch(parts);
  }
}

}  // namespace embertide
