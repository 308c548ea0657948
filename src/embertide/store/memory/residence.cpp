#include "embertide/store/memory/residence.h"

#include <algorithm>

namespace embertide {
namespace {

constexpr size_t keys_a_task = 2048;

// Lists the early rows in place of counting their first use, which others have when they come in.
void note_uses(const KeyPart& part, std::vector<Slot>& early) {
  RowPool& pool = part.table->pool();
  for (const Slot slot : part.slot_span()) {
    if (slot == no_row) continue;
    RowHeader& header = pool.header(slot);
    if (header.early == 0) {
      header.note_use();
      continue;
    }
    header.early = 0;
    early.push_back(slot);
  }
}

// One use keeps a row until the batch comes, without counting the batch twice.
void keep_for_batch(const KeyPart& part) {
  RowPool& pool = part.table->pool();
  for (const Slot slot : part.slot_span()) {
    RowHeader& header = pool.header(slot);
    if (slot != no_row && header.uses == 0 && header.early == 0) header.note_use();
  }
}

void foresee_keys(const Table& table, std::span<const Key> keys) {
  Tiers& tiers = table.tiers();
  std::array<Slot, keys_a_task> slots;  // NOLINT(*-member-init): find() writes them
  const size_t missing = table.index.find(keys, slots.data());
  if (tiers.spilling()) {
    tiers.foresight().expect(table.number(), keys, slots.data());
    std::vector<Location> locations;
    locations.reserve(missing);
    table.disk_index.find(keys, slots.data(), [&](size_t, Location location) {
      tiers.log().wanted().prefetch(location);
      locations.push_back(location);
    });
    tiers.log().wanted().add(locations);
  }
  if (table.counts == nullptr) return;
  std::vector<Key> without_row;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (slots[i] == no_row) without_row.push_back(keys[i]);
  }
  foresee_keys(*table.counts, without_row);
}

}  // namespace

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
                                     FunctionRef<void(size_t)> touch) {
  std::vector<size_t> missing(parts.size());
  context_.threads.for_items(key_count(parts)).run(parts.size(), [&](size_t i) {
    const KeyPart& part = parts[i];
    if (!part.resolved()) missing[i] = part.table->index.find(part.keys, part.slots);
    if (part.table->tiers().spilling()) touch(i);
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
  if (use) fetcher_.load_early();

  std::vector<std::vector<Slot>> early(parts.size());
  std::vector<size_t> missing = probe(parts, [&](size_t i) {
    if (use) note_uses(parts[i], early[i]);
  });
  size_t hits = key_count(parts) - admit_early(parts, early);
  for (const size_t count : missing) hits -= count;
  for (Tiers* tiers : tiers_) make_room(*tiers, parts, missing);
  if (any_on_disk()) fetcher_.load(parts, missing);
  if (!use) return missing;
  context_.disk.stats.memory_hits += hits;
  for (Tiers* tiers : tiers_) tiers->foresight().pass_lookup();
  return missing;
}

size_t Residence::admit_early(std::span<const KeyPart> parts,
                              std::span<const std::vector<Slot>> early) {
  size_t count = 0;
  for (Tiers* tiers : tiers_) {
    if (tiers->early_rows == 0) continue;
    std::vector<Slot> own;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (&parts[i].table->tiers() == tiers)
        own.insert(own.end(), early[i].begin(), early[i].end());
    }
    tiers->early_rows -= own.size();
    tiers->eviction().admit(own, true, context_.steps);
    count += own.size();
  }
  context_.disk.stats.disk_hits += count;
  context_.disk.stats.fetched_ahead += count;
  return count;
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
  probe(parts, [&](size_t i) { keep_for_batch(parts[i]); });
  if (any_on_disk()) fetcher_.hint(parts);
}

void Residence::foresee(std::span<const ComingKeys> coming, size_t distance) {
  for (Tiers* tiers : tiers_) {
    if (!tiers->spilling()) continue;
    tiers->foresight().foresee(distance);
    tiers->log().wanted().cover(tiers->log().locations());
  }
  std::vector<ComingKeys> tasks;
  size_t count = 0;
  for (const auto& [table, keys] : coming) {
    for (size_t first = 0; first < keys.size(); first += keys_a_task) {
      tasks.push_back({table, keys.subspan(first, std::min(keys_a_task, keys.size() - first))});
    }
    count += keys.size();
  }
  context_.threads.for_items(count).run(
      tasks.size(), [&](size_t i) { foresee_keys(*tasks[i].table, tasks[i].keys); });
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
