#include "embertide/store/index/disk_index.h"

#include <algorithm>

namespace embertide {
namespace {

constexpr uint64_t location_mask = (uint64_t{1} << location_bits) - 1;

// Loads, in percent.
constexpr size_t fullest = 92;
constexpr size_t emptiest = 82;

uint64_t entry_of(Key key, Location location) { return (mix64(key) & ~location_mask) | location; }

size_t homes_at_load(size_t keys, size_t percent) { return keys * 100 / percent + 8; }

}  // namespace

size_t DiskIndex::Shard::home(uint64_t entry) const {
  return (entry >> location_bits) * homes >> (64 - location_bits);
}

size_t DiskIndex::Shard::lower_bound(uint64_t entry) const {
  size_t at = home(entry);
  while (entries[at] != 0 && entries[at] < entry) ++at;
  return at;
}

void DiskIndex::Shard::rebuild(size_t new_homes) {
  Shard fresh = {.homes = new_homes, .size = size};
  fresh.entries.reserve(new_homes + 16 + std::min<size_t>(new_homes / 8, 500));
  fresh.entries.assign(new_homes + 1, 0);
  size_t next = 0;
  for (const uint64_t entry : entries) {
    if (entry == 0) continue;
    next = std::max(next, fresh.home(entry));
    fresh.entries[next++] = entry;
    if (next == fresh.entries.size()) fresh.entries.push_back(0);
  }
  *this = std::move(fresh);
}

size_t DiskIndex::size() const {
  size_t total = 0;
  for (const Shard& shard : shards_) total += shard.size;
  return total;
}

size_t DiskIndex::bytes() const {
  size_t total = 0;
  for (const Shard& shard : shards_) total += shard.entries.size() * sizeof(uint64_t);
  return total;
}

void DiskIndex::reserve(size_t keys) {
  for (Shard& shard : shards_) shard.rebuild(homes_at_load(keys / shard_count, 88));
}

void DiskIndex::prefetch_lines(Key key, size_t count) const {
  const Shard& shard = shards_[shard_of(key)];
  if (shard.homes == 0) return;
  const size_t home = shard.home(entry_of(key, nowhere));
  for (size_t line = 0; line < count; ++line) {
    prefetch_line(&shard.entries[std::min(home + 8 * line, shard.homes)]);
  }
}

void DiskIndex::find(Key key, FunctionRef<void(Location)> visit) const {
  const Shard& shard = shards_[shard_of(key)];
  if (shard.size == 0) return;
  const uint64_t fingerprint = entry_of(key, nowhere);
  for (const uint64_t* entry = &shard.entries[shard.lower_bound(fingerprint)];
       *entry != 0 && (*entry & ~location_mask) == fingerprint; ++entry) {
    visit(*entry & location_mask);
  }
}

// The misses of a block's keys overlap, since no branch on an entry comes between them.
void DiskIndex::find(std::span<const Key> keys, const Slot* slots,
                     FunctionRef<void(size_t, Location)> visit) const {
  std::array<uint32_t, 128> places{};
  for (uint32_t next = 0; next < keys.size();) {
    size_t count = 0;
    for (; next < keys.size() && count < places.size(); ++next) {
      places[count] = next;
      count += slots[next] == no_row ? 1 : 0;
    }
    for (const uint32_t place : std::span(places).first(count)) prefetch(keys[place]);
    for (const uint32_t place : std::span(places).first(count)) {
      find(keys[place], [&](Location location) { visit(place, location); });
    }
  }
}

void DiskIndex::insert(Key key, Location location) {
  Shard& shard = shards_[shard_of(key)];
  if (shard.size * 100 >= shard.homes * fullest) {
    // Small shards grow by different steps, so that shards are never all at their emptiest.
    const size_t stagger = shard.size < 512 ? shard_of(key) / 8 : 0;
    shard.rebuild(homes_at_load(shard.size, emptiest + 1 + stagger));
  }
  const uint64_t entry = entry_of(key, location);
  const size_t at = shard.lower_bound(entry);
  size_t free = at;
  while (shard.entries[free] != 0) ++free;
  if (free + 1 == shard.entries.size()) shard.entries.push_back(0);
  std::copy_backward(&shard.entries[at], &shard.entries[free], &shard.entries[free + 1]);
  shard.entries[at] = entry;
  ++shard.size;
}

void DiskIndex::erase(Key key, Location location) {
  Shard& shard = shards_[shard_of(key)];
  size_t at = shard.lower_bound(entry_of(key, location));
  for (; shard.entries[at + 1] != 0 && shard.home(shard.entries[at + 1]) <= at; ++at) {
    shard.entries[at] = shard.entries[at + 1];
  }
  shard.entries[at] = 0;
  if (shard.homes > homes_at_load(--shard.size, emptiest - 2) + 32) {
    shard.rebuild(homes_at_load(shard.size, 88));
  }
}

}  // namespace embertide
