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

void ReadyBatch::fill_inputs(const Model& model, Plan& plan, Access access, DeviceBatch* device) {
  Store& store = *model.store();
  if (device != nullptr) {
    device->bind(batch, fields_.extents, plan);
  } else {
    plan.bind(fields_.extents);
    model.fill_dense(batch, [&plan](size_t input) { return plan.value(input); });
  }
  for (const bool is_frozen : {true, false}) {
    std::vector<Matrix> outputs;
    for (const Field& field : model.fields()) {
      if (field.frozen == is_frozen) outputs.push_back(field.in(plan.value(field.input)));
    }
    if (outputs.empty()) continue;
    (is_frozen ? frozen_ : trained)
        .gather(store, is_frozen ? Access::read : access, outputs,
                device != nullptr ? &device->lookup(is_frozen) : nullptr);
  }
}

void ReadyBatch::count_known(const Store& store, KnownIds& known) {
  for (Keys* keys : {&trained, &frozen_}) {
    for (const KeyPart& part : keys->local(store)) {
      const auto found = std::ranges::count_if(
          part.ids, [&part](uint32_t id) { return part.slots[id - part.first_key] != no_row; });
      known.add(part.table->number() / 2U, part.ids.size(), static_cast<uint64_t>(found));
    }
  }
}

// An owner serves rows from RAM, since they have to pass through it on their way anyway.
void ReadyBatch::Keys::gather(Store& store, Access access, std::span<const Matrix> outputs,
                              DeviceLookup* device) {
  std::optional<std::span<const float>> received;
  if (store.communicator() == nullptr) {
    store.resolve(asked.parts(), access, Side::device);
  } else {
    tally_keys(asked.parts());
    store.resolve(owned.parts(), access);
    owned.gather(exchange.served(), store.threads());
    exchange.send_rows(*store.communicator());
    received = exchange.rows();
  }
  if (device != nullptr) {
    device->gather(asked, outputs, received);
  } else {
    asked.gather(outputs, store.threads(), received ? received->data() : nullptr);
  }
}

}  // namespace embertide
