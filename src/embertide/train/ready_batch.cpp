#include "embertide/train/ready_batch.h"

namespace embertide {

void ReadyBatch::prepare(const Model& model) {
  hinted_ = false;
  all_rows = batch.rows;
  model.find_fields(batch, fields_);
  for (const bool is_frozen : {false, true}) {
    std::vector<FieldIds> fields;
    for (size_t i = 0; i < fields_.ids.size(); ++i) {
      if (model.fields()[i].frozen != is_frozen) continue;
      fields.emplace_back(fields_.ids[i]).table = &model.table(model.fields()[i]);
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
  plan.bind(fields_.extents);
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
  model.fill_dense(batch, plan);
}

}  // namespace embertide
