#include "embertide/store/tiers.h"

#include <algorithm>

namespace embertide {
namespace {

// Victims are chosen this many at a time, so that their cache misses overlap.
constexpr size_t victims_at_once = 32;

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
    for (size_t slot = slots + 1; slot <= pool_.slots(); ++slot) {
      const auto victim = static_cast<Slot>(slot);
      if (pool_.header(victim).used != 0) evict({&victim, 1});
    }
    pool_.truncate(slots);
  }
  limit_ = slots;
}

void Tiers::make_room(size_t count, std::span<const std::span<const Slot>> pinned) {
  if (pool_.used() + count <= limit_) return;
  const Pins pins(pool_, pinned);
  std::vector<Slot> victims;
  while (pool_.used() + count > limit_) {
    victims.resize(std::min(victims_at_once, pool_.used() + count - limit_));
    for (Slot& victim : victims) {
      victim = eviction_.choose();
      RowHeader& header = pool_.header(victim);
      header.pinned = 1;
      context_.tables[header.table]->index.prefetch(header.key);
      context_.tables[header.table]->disk_index.prefetch(header.key);
      pool_.prefetch(victim);
    }
    for (const Slot victim : victims) {
      pool_.header(victim).pinned = 0;
      if (pool_.home(victim) != nowhere) log_.prefetch(pool_.home(victim));
    }
    evict(victims);
  }
}

void Tiers::evict(std::span<const Slot> slots) {
  for (const Slot slot : slots) {
    const RowHeader& header = pool_.header(slot);
    if (context_.expired(header)) {
      remove(slot);
      continue;
    }
    start_spilling();
    if (header.clean == 0) write(slot);
    context_.tables[header.table]->disk_index.insert(header.key, pool_.home(slot));
    ++disk_keys;
    unlink(slot);
  }
  const size_t segments = log_.segments().size();
  if (std::exchange(checked_segments_, segments) < segments) context_.disk.check_volume();
}

void Tiers::write(Slot slot) {
  const Location location = log_.append(pool_.header(slot), pool_.row(slot));
  if (const Location old = pool_.home(slot); old != nowhere) log_.kill(old);
  pool_.set_home(slot, location);
  pool_.header(slot).clean = 1;
}

void Tiers::unlink(Slot slot) {
  Table& table = *context_.tables[pool_.header(slot).table];
  ++table.layout;
  table.index.erase(pool_.header(slot).key, slot);
  pool_.release(slot);
}

void Tiers::remove(Slot slot) {
  const RowHeader& header = pool_.header(slot);
  context_.tables[header.table]->ages.remove(header.step, context_.steps);
  disown_record(slot);
  unlink(slot);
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
