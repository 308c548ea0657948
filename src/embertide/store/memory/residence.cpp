#include "embertide/store/memory/residence.h"

#include <algorithm>

namespace embertide {

Tiers& Residence::tiers_of_width(size_t width) {
  for (Tiers* tiers : tiers_) {
    if (tiers->pool().width() == width) return *tiers;
  }
  return *tiers_.emplace_back(&sizes_.emplace_back(context_, width).tiers);
}

size_t Residence::place_of(const Table& table) const {
  return static_cast<size_t>(std::ranges::find(tiers_, &table.tiers()) - tiers_.begin());
}

bool Residence::any_on_disk() const {
  return std::ranges::any_of(tiers_, [](const Tiers* tiers) { return tiers->disk_keys > 0; });
}

std::vector<size_t> Residence::probe(std::span<const KeyPart> parts,
                                     FunctionRef<void(RowHeader&)> touch) {
  std::vector<size_t> missing(parts.size());
  context_.threads.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    const KeyPart& part = parts[i];
    if (!part.resolved()) missing[i] = part.table->index.find(part.keys, part.slots);
    if (!part.table->tiers().spilling()) return;
    for (const Slot slot : part.slot_span()) {
      if (slot != no_row) touch(part.table->pool().header(slot));
    }
  });
  return missing;
}

std::vector<size_t> Residence::bring_in(std::span<const KeyPart> parts, bool use) {
  std::vector<size_t> demand(tiers_.size());
  for (const KeyPart& part : parts) demand[place_of(*part.table)] += part.keys.size();
  budget_.fit(context_, tiers_, demand);
  for (Size& size : sizes_) {
    if (size.tiers.spilling()) size.compactor.keep_up();
  }

  std::vector<size_t> missing = probe(parts, [use](RowHeader& header) {
    if (use) header.note_use();
  });
  size_t hits = key_count(parts);
  for (const size_t count : missing) hits -= count;
  for (Tiers* tiers : tiers_) make_room(*tiers, parts, missing);
  if (any_on_disk()) fetcher_.load(parts, missing);
  if (use) context_.disk.stats.memory_hits += hits;
  return missing;
}

void Residence::make_room(Tiers& tiers, std::span<const KeyPart> parts,
                          std::span<const size_t> missing) {
  size_t count = 0;
  std::vector<std::span<const Slot>> pinned;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (&parts[i].table->tiers() != &tiers) continue;
    count += missing[i];
    pinned.emplace_back(parts[i].slot_span());
  }
  tiers.make_room(count, pinned);
}

void Residence::hint(std::span<const KeyPart> parts) {
  // One use keeps a row until the batch comes, without counting the batch twice.
  probe(parts, [](RowHeader& header) {
    if (header.uses == 0) header.note_use();
  });
  if (any_on_disk()) fetcher_.hint(parts);
}

void Residence::compact() {
  for (Size& size : sizes_) {
    RowPool& pool = size.tiers.pool();
    size.tiers.sweep(pool.slots());
    for (size_t index = 1; index <= pool.slots(); ++index) {
      const auto slot = static_cast<Slot>(index);
      if (pool.header(slot).clean == 0) size.tiers.disown_record(slot);
    }
    size.tiers.log().flush();
    size.compactor.finish();
  }
}

}  // namespace embertide
