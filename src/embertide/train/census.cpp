#include "embertide/train/census.h"

#include "embertide/train/ready_batch.h"

namespace embertide {

void Census::add(const Batch& batch, size_t first_marked) {
  rows_ += batch.rows;
  ids_.resize(batch.ids.size());
  empty_.resize(batch.ids.size());
  for (size_t feature = 0; feature < batch.ids.size(); ++feature) {
    const IdColumn& column = batch.ids[feature];
    ids_[feature] += column.offsets.empty() ? batch.rows : column.keys.size();
    const uint32_t* offsets = column.offsets.data();
    uint32_t empty = 0;
    for (size_t end = 1; end < column.offsets.size(); ++end) {
      empty += offsets[end] == offsets[end - 1] ? 1U : 0U;
    }
    empty_[feature] += empty;
  }
  if (first_marked >= batch.layout.dense) return;
  marks_.resize(batch.layout.dense - first_marked);
  for (size_t row = 0; row < batch.rows; ++row) {
    const float* values = batch.dense_matrix().row(row) + first_marked;
    for (size_t i = 0; i < marks_.size(); ++i) marks_[i] += values[i] == mark ? 1U : 0U;
  }
}

void Census::add(const Model& model, ReadyBatch& ready, FunctionRef<void()> resolve) {
  add(ready.batch);
  for (const Field& field : model.fields()) {
    unknown_.resize(std::max(unknown_.size(), field.table + 1));
    sizes_.resize(unknown_.size());
    sizes_[field.table] = model.table(field).size();
  }
  resolve();
  for (const Field& field : model.fields()) {
    const uint64_t size = std::max<uint64_t>(model.table(field).size(), sizes_[field.table]);
    unknown_[field.table] += size - std::exchange(sizes_[field.table], size);
  }
  for (Lookup* lookup : {&ready.trained, &ready.frozen}) {
    for (const KeyPart& part : lookup->keys().parts()) {
      if (lookup == &ready.trained && part.table->settings().min_count == 1) continue;
      unknown_.at(part.table->place()) += part.ids.size() - ids_with_rows(part);
    }
  }
}

std::map<std::string, std::vector<uint64_t>> Census::take() {
  const Census done = std::exchange(*this, {});
  return {{"rows", {done.rows_}},
          {"ids", done.ids_},
          {"empty", done.empty_},
          {"marks", done.marks_},
          {"unknown", done.unknown_}};
}

}  // namespace embertide
