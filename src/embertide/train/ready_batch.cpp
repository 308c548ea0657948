#include "embertide/train/ready_batch.h"

namespace embertide {

void ReadyBatch::prepare(const Model& model) {
  hinted_ = false;
  all_rows = batch.samples();
  model.find_fields(batch, fields_);
  for (const bool is_frozen : {false, true}) {
    std::vector<FieldIds> fields;
    for (size_t i = 0; i < fields_.ids.size(); ++i) {
      if (model.fields()[i].frozen != is_frozen) continue;
      fields.emplace_back(fields_.ids[i]).table = &model.table(model.fields()[i]);
    }
    (is_frozen ? frozen : trained).prepare(*model.store(), fields, !is_frozen);
    if (is_frozen) any_frozen_ = !fields.empty();
  }
}

std::vector<uint64_t> ReadyBatch::send_keys(uint64_t tag) {
  if (any_frozen_) frozen.send_keys(tag);
  return trained.send_keys(tag);
}

void ReadyBatch::hint(Store& store) {
  if (std::exchange(hinted_, true)) return;
  std::vector<KeyPart> parts;
  for (Lookup* lookup : {&trained, &frozen}) {
    std::ranges::copy(lookup->keys().parts(), std::back_inserter(parts));
  }
  store.prefetch(parts);
}

void ReadyBatch::count_known(KnownIds& known) {
  for (Lookup* lookup : {&trained, &frozen}) {
    for (const KeyPart& part : lookup->keys().parts()) {
      const auto found = std::ranges::count_if(
          part.ids, [&part](uint32_t id) { return part.slots[id - part.first_key] != no_row; });
      known.add(part.table->number() / 2U, part.ids.size(), static_cast<uint64_t>(found));
    }
  }
}

}  // namespace embertide
