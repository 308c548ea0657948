#include "embertide/train/ready_batch.h"

namespace embertide {

void ReadyBatch::prepare(const Model& model) {
  hinted_ = false;
  all_rows = extents_.rows = batch.rows;
  for (const Field& field : model.fields()) {
    if (!field.sequence) continue;
    IdColumn& column = batch.ids[field.feature];
    column.ensure_offsets();
    extents_.ragged[model.schema().sparse[field.feature].name] = column.offsets;
    while (field.weighted && singles_.size() <= column.keys.size()) {
      singles_.push_back(static_cast<uint32_t>(singles_.size()));
    }
  }
  for (const bool is_frozen : {false, true}) {
    std::vector<FieldIds> fields;
    for (const Field& field : model.fields()) {
      if (field.frozen != is_frozen) continue;
      const IdColumn& column = batch.ids[field.feature];
      fields.push_back({.table = field.table, .keys = column.keys, .pooling = field.pooling});
      if (!field.weighted) continue;
      fields.back().offsets = column.offsets;
      if (field.sequence) fields.back().offsets = {singles_.data(), column.keys.size() + 1};
      fields.back().weights = column.weights;
    }
    Keys& keys = is_frozen ? frozen_ : trained;
    keys.asked.prepare(fields, model.store()->threads());
    if (const Communicator* communicator = model.store()->communicator()) {
      keys.exchange.route(keys.asked.parts(), communicator->ranks(), !is_frozen);
    }
  }
}

std::vector<uint64_t> ReadyBatch::send_keys(const Model& model, uint64_t tag) {
  const auto send = [&store = *model.store(), tag](Keys& keys) {
    std::vector<uint64_t> tags = keys.exchange.send_keys(store, tag);
    keys.owned.prepare(keys.exchange.fields(), store.threads());
    return tags;
  };
  if (!frozen_.asked.parts().empty()) send(frozen_);
  return send(trained);
}

void ReadyBatch::hint(Store& store) {
  if (std::exchange(hinted_, true)) return;
  std::vector<KeyPart> parts;
  for (Keys* keys : {&trained, &frozen_}) {
    std::ranges::copy(keys->local(store), std::back_inserter(parts));
  }
  store.prefetch(parts);
}

void ReadyBatch::fill_inputs(const Model& model, Plan& plan, Access access) {
  Store& store = *model.store();
  plan.bind(extents_);
  for (const bool is_frozen : {true, false}) {
    std::vector<Matrix> outputs;
    for (const Field& field : model.fields()) {
      if (field.frozen == is_frozen) outputs.push_back(field.in(plan.value(field.input)));
    }
    if (outputs.empty()) continue;
    Keys& keys = is_frozen ? frozen_ : trained;
    store.resolve(keys.local(store), is_frozen ? Access::read : access);
    if (store.communicator() == nullptr) {
      keys.asked.gather(outputs, store.threads());
      continue;
    }
    keys.owned.gather(keys.exchange.served(), store.threads());
    keys.exchange.send_rows(*store.communicator());
    keys.asked.gather(outputs, store.threads(), keys.exchange.rows());
  }
  for (const auto& [input, sources] : model.dense_inputs()) {
    const ConstMatrix given = batch.dense_matrix();
    const Matrix out = plan.value(input);
    for (size_t row = 0; row < given.rows; ++row) {
      for (size_t i = 0; i < sources.size(); ++i) out.row(row)[i] = given.row(row)[sources[i]];
    }
  }
}

}  // namespace embertide
