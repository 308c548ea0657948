#include "embertide/train/ready_batch.h"

namespace embertide {

uint64_t ids_with_rows(const KeyPart& part) {
  return static_cast<uint64_t>(std::ranges::count_if(
      part.ids, [&part](uint32_t id) { return part.slots[id - part.first_key] != no_row; }));
}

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

void ReadyBatch::count_known(const Model& model, KnownIds& known) {
  const std::vector<Field>& fields = model.fields();
  if (model.store()->communicator() != nullptr) {
    for (Lookup* lookup : {&trained, &frozen}) {
      for (const KeyPart& part : lookup->keys().parts()) {
        const auto first = std::ranges::find(fields, part.table->place(), &Field::table);
        known.add(static_cast<size_t>(first - fields.begin()), part.ids.size(),
                  ids_with_rows(part));
      }
    }
    return;
  }
  std::array<size_t, 2> next{};  // among the trained fields, and the frozen ones
  for (size_t field = 0; field < fields.size(); ++field) {
    const PackedLookup& keys = (fields[field].frozen ? frozen : trained).keys();
    const size_t place = next[fields[field].frozen ? 1 : 0]++;
    const size_t ids = fields_.ids[field].keys.size();
    uint64_t found = 0;
    for (size_t id = 0; id < ids; ++id) found += keys.slot(place, id) != no_row ? 1U : 0U;
    known.add(field, ids, found);
  }
}

}  // namespace embertide
