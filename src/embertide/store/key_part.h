#pragma once

#include <cstdint>
#include <span>

#include "embertide/base/trace.h"
#include "embertide/store/table.h"

namespace embertide {

// Distinct keys of one table: the unit of work for a thread. Within one call to the store, parts
// of the same table must hold keys of different shards, or else follow each other and say so.
struct KeyPart {
  Table* table = nullptr;
  std::span<const Key> keys;
  // For admission: each id that the keys came from, as `first_key` plus its key's place in `keys`.
  std::span<const uint32_t> ids;
  uint32_t first_key = 0;
  Slot* slots = nullptr;       // one for each key, written by Store::resolve
  float* kept = nullptr;       // likewise if the table decays: what multiplies the row's weights
  float* gradients = nullptr;  // a summed row for each key, read by Store::apply
  // The table's, when every key last had its slot here. While that lasts, none is looked up.
  uint64_t slot_version = 0;
  bool shares_shard = false;  // whether its keys are in the one shard of the part before it
  bool checked = false;       // whether its gradients are known to be within `max_gradient`

  std::span<Slot> slot_span() const { return {slots, keys.size()}; }
  std::span<float> gradient_span() const { return {gradients, keys.size() * table->dim()}; }
  bool resolved() const { return slot_version == table->slot_version; }
  RowUpdates updates(UpdateMark mark) const {
    return {.rows = table->pool().rows(),
            .headers = &table->pool().header(0),
            .slots = slots,
            .gradients = packed_matrix(gradients, keys.size(), table->dim()),
            .mark = mark,
            .half = table->settings().layout.half(),
            .keys = keys.data(),
            .noise = table->noise(),
            .kept = table->decays() ? kept : nullptr};
  }
};

inline size_t key_count(std::span<const KeyPart> parts) {
  size_t count = 0;
  for (const KeyPart& part : parts) count += part.keys.size();
  return count;
}

// Calls `fill` with each part's number and later `link`, in one parallel loop. Only `link` may use
// the indexes: of the parts that share a shard, the last to be filled links all.
void fill_and_link(std::span<const KeyPart> parts, ThreadPool& threads,
                   FunctionRef<void(size_t)> fill, FunctionRef<void(size_t)> link,
                   LoopSite site = LoopSite::here());

// For the parts that a lookup asks for, before any is sent to another process.
inline void tally_keys(std::span<const KeyPart> parts) {
  for (const KeyPart& part : tracing() ? parts : parts.first(0)) {
    tally(Tally::ids, part.ids.size());
    tally(Tally::distinct_keys, part.keys.size());
  }
}

}  // namespace embertide
