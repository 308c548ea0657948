#include "embertide/store/memory/tiers.h"

#include <algorithm>
#include <array>

#include "embertide/store/memory/device_tier.h"

namespace embertide {
namespace {

// Victims leave this many at a time: few enough for their headers to stay in the cache.
constexpr size_t victims_at_once = 4096;
// How far ahead of its use memory is asked for.
constexpr size_t lead = 8;

// Pins slots for as long as it lives.
class Pins {
 public:
  Pins(RowPool& pool, std::span<const std::span<const Slot>> slots) : pool_(pool), slots_(slots) {
    set(true);
  }
  Pins(const Pins&) = delete;
  Pins& operator=(const Pins&) = delete;
  ~Pins() { set(false); }

 private:
  void set(bool pinned) {
    for (const std::span<const Slot> run : slots_) {
      for (const Slot slot : run) pool_.header(slot).pinned = pinned;
    }
  }

  RowPool& pool_;
  std::span<const std::span<const Slot>> slots_;
};

}  // namespace

void Tiers::start_spilling() {
  pool_.keep_homes();
  spilling_ = true;
}

void Tiers::set_limit(size_t slots) {
  if (slots < pool_.slots()) {
    std::vector<Slot> victims;
    for (size_t index = slots + 1; index <= pool_.slots(); ++index) {
      const auto slot = static_cast<Slot>(index);
      if (pool_.header(slot).used != 0) victims.push_back(slot);
      if (victims.size() < victims_at_once && index < pool_.slots()) continue;
      evict(std::exchange(victims, {}));
    }
    pool_.truncate(slots);
  }
  limit_ = slots;
}

void Tiers::make_room(size_t count, std::span<const std::span<const Slot>> pinned) {
  if (pool_.used() + count <= limit_) return;
  const Pins pins(pool_, pinned);
  while (pool_.used() + count > limit_) {
    std::vector<Slot> victims(std::min(victims_at_once, pool_.used() + count - limit_));
    for (Slot& victim : victims) {
      victim = eviction_.choose();
      pool_.header(victim).pinned = 1;
    }
    for (const Slot victim : victims) pool_.header(victim).pinned = 0;
    evict(std::move(victims));
  }
}

void Tiers::evict(std::vector<Slot> slots) {
  std::erase_if(slots, [this](Slot slot) {
    const bool expired = context_.expired(pool_.header(slot));
    if (expired) remove(slot);
    return expired;
  });
  if (slots.empty()) return;
  if (context_.device != nullptr) context_.device->bring_back(pool_, slots);
  start_spilling();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + 2 * lead < slots.size()) pool_.prefetch(slots[i + 2 * lead]);
    if (i + lead < slots.size() && pool_.home(slots[i + lead]) != nowhere) {
      log_.prefetch(pool_.home(slots[i + lead]));
    }
    if (pool_.header(slots[i]).clean == 0) write(slots[i]);
  }
  release_written(slots);
  const size_t segments = log_.segments().size();
  if (std::exchange(checked_segments_, segments) < segments) context_.disk.check_volume();
}

// The indexes are far larger than any cache, so threads share the waiting, by shards.
void Tiers::release_written(std::span<const Slot> slots) {
  constexpr size_t groups = 8;
  std::array<std::vector<Slot>, groups> waiting;
  std::array<size_t, groups> moved{};
  for (const Slot slot : slots) waiting[shard_of(pool_.header(slot).key) % groups].push_back(slot);
  const auto release = [&] {
    for (size_t group = 0; group < groups; ++group) {
      for (const Slot slot : std::span(waiting[group]).first(moved[group])) {
        ++table_of(slot).layout;
        pool_.release(slot);
      }
      disk_keys += moved[group];
    }
  };
  try {
    context_.threads.for_items(4 * slots.size()).run(groups, [&](size_t group) {
      move_to_disk_index(waiting[group], moved[group]);
    });
  } catch (...) {
    release();
    throw;
  }
  release();
}

void Tiers::move_to_disk_index(std::span<const Slot> slots, size_t& moved) {
  for (size_t i = 0; i < slots.size(); moved = ++i) {
    if (i + lead < slots.size()) {
      const Table& coming = table_of(slots[i + lead]);
      coming.index.prefetch(pool_.header(slots[i + lead]).key);
      coming.disk_index.prefetch(pool_.header(slots[i + lead]).key);
    }
    const Key key = pool_.header(slots[i]).key;
    table_of(slots[i]).disk_index.insert(key, pool_.home(slots[i]));
    table_of(slots[i]).index.erase(key, slots[i]);
  }
}

void Tiers::write(Slot slot) {
  const Location location = log_.append(pool_.header(slot), pool_.row(slot));
  if (const Location old = pool_.home(slot); old != nowhere) log_.kill(old);
  pool_.set_home(slot, location);
  pool_.header(slot).clean = 1;
}

void Tiers::remove(Slot slot) {
  Table& table = table_of(slot);
  table.ages.remove(pool_.header(slot).step, context_.steps);
  disown_record(slot);
  ++table.layout;
  table.index.erase(pool_.header(slot).key, slot);
  pool_.release(slot);
}

void Tiers::sweep(size_t count) {
  for (count = std::min(count, pool_.slots()); count > 0; --count) {
    swept_ = swept_ >= pool_.slots() ? 1 : swept_ + 1;
    const auto slot = static_cast<Slot>(swept_);
    if (pool_.header(slot).used != 0 && context_.expired(pool_.header(slot))) remove(slot);
  }
}

void Tiers::disown_record(Slot slot) {
  if (pool_.home(slot) == nowhere) return;
  log_.kill(pool_.home(slot));
  pool_.set_home(slot, nowhere);
  pool_.header(slot).clean = 0;
}

void Tiers::write_changes() {
  if (context_.device != nullptr) context_.device->bring_back(pool_);
  pool_.keep_homes();
  for (size_t index = 1; index <= pool_.slots(); ++index) {
    const auto slot = static_cast<Slot>(index);
    if (pool_.header(slot).used != 0 && pool_.header(slot).clean == 0) write(slot);
  }
  log_.flush();
}

void Tiers::forget_disk() {
  for (size_t slot = 1; slot <= pool_.slots(); ++slot) disown_record(static_cast<Slot>(slot));
  log_.clear();
}

}  // namespace embertide
