#include "embertide/store/memory/tiers.h"

#include <algorithm>
#include <bit>

#include "embertide/store/memory/device_tier.h"

#include "embertide/base/run_ahead.h"

namespace embertide {
namespace {

// How far ahead of its use memory is asked for.
constexpr size_t lead = 8;

// Pins slots for as long as it lives.
class Pins {
 public:
  Pins(RowPool& pool, std::span<const std::span<const Slot>> slots, ThreadPool& threads)
      : pool_(pool), slots_(slots), threads_(threads) {
    set(true);
  }
  Pins(const Pins&) = delete;
  Pins& operator=(const Pins&) = delete;
  ~Pins() { set(false); }

 private:
  void set(bool pinned) {
    threads_.run(slots_.size(), [&](size_t run) {
      for (const Slot slot : slots_[run]) {
        if (slot != no_row) pool_.header(slot).pinned = pinned;
      }
    });
  }

  RowPool& pool_;
  std::span<const std::span<const Slot>> slots_;
  ThreadPool& threads_;
};

}  // namespace

void Tiers::start_spilling() {
  pool_.keep_homes();
  spilling_ = true;
}

// Few enough for their headers to stay in the threads' caches.
size_t Tiers::victims_at_once() const {
  return 2048 * std::clamp<size_t>(context_.threads.threads(), 2, 16);
}

void Tiers::set_limit(size_t slots) {
  if (slots < pool_.slots()) {
    std::vector<Slot> victims;
    for (size_t index = slots + 1; index <= pool_.slots(); ++index) {
      const auto slot = static_cast<Slot>(index);
      if (pool_.header(slot).used != 0) victims.push_back(slot);
      if (victims.size() < victims_at_once() && index < pool_.slots()) continue;
      evict(std::exchange(victims, {}));
    }
    pool_.truncate(slots);
  }
  limit_ = slots;
}

void Tiers::make_room(size_t count, std::span<const std::span<const Slot>> pinned) {
  if (pool_.used() + count <= limit_) return;
  size_t keys = 0;
  for (const std::span<const Slot> run : pinned) keys += run.size();
  const Pins pins(pool_, pinned, context_.threads.for_items(keys / 2));
  // Pinning and sharing out the work cost as much for a few rows as for thousands.
  if (keys + count <= limit_ / 2)
    count = std::max(count, std::min(victims_at_once(), limit_ / 128));
  while (pool_.used() + count > limit_) {
    evict(eviction_.choose(std::min(victims_at_once(), pool_.used() + count - limit_)));
  }
}

void Tiers::evict(std::vector<Slot> slots) {
  std::vector<Slot> expired;
  std::erase_if(slots, [&](Slot slot) {
    if (!context_.expired(pool_.header(slot))) return false;
    expired.push_back(slot);
    return true;
  });
  remove(expired);
  if (slots.empty()) return;
  if (context_.device != nullptr) context_.device->bring_back(pool_, slots);
  start_spilling();
  write(slots);
  if (foresight().active()) log_.wanted().cover(log_.locations());
  release(slots, true);
  const size_t segments = log_.segments().size();
  if (std::exchange(checked_segments_, segments) < segments) context_.disk.check_volume();
}

// The indexes are far larger than any cache, so threads share the waiting, by tables and shards.
void Tiers::release(std::span<const Slot> slots, bool to_disk) {
  struct alignas(64) Group {
    std::vector<Slot> slots;
    size_t unlinked = 0;
  };
  ThreadPool& threads = context_.threads.for_items(4 * slots.size());
  std::vector<Group> groups(std::bit_ceil(4 * threads.threads()));
  for (const Slot slot : slots) {
    const RowHeader& header = pool_.header(slot);
    const size_t shard = header.table / 2U * shard_count + shard_of(header.key);
    groups[shard & (groups.size() - 1)].slots.push_back(slot);
  }
  const auto release_unlinked = [&] {
    for (const Group& group : groups) {
      for (const Slot slot : std::span(group.slots).first(group.unlinked)) {
        if (!to_disk) table_of(slot).ages.remove(pool_.header(slot).step, context_.steps);
        ++table_of(slot).slot_version;
        early_rows -= pool_.header(slot).early;
        pool_.release(slot);
      }
      if (to_disk) disk_keys += group.unlinked;
    }
  };
  try {
    threads.run(groups.size(),
                [&](size_t i) { unlink(groups[i].slots, to_disk, groups[i].unlinked); });
  } catch (...) {
    release_unlinked();
    throw;
  }
  release_unlinked();
}

void Tiers::unlink(std::span<const Slot> slots, bool to_disk, size_t& done) {
  const auto ask = [&](size_t i) {
    if (i + lead < slots.size()) pool_.prefetch_notes(slots[i + lead]);
    const Table& table = table_of(slots[i]);
    table.index.prefetch(pool_.header(slots[i]).key);
    if (!to_disk) return;
    table.disk_index.prefetch_to_change(pool_.header(slots[i]).key);
    foresight().prefetch(slots[i]);
  };
  run_ahead(slots.size(), lead, ask, [&](size_t i) {
    const Key key = pool_.header(slots[i]).key;
    const Location home = pool_.home(slots[i]);
    if (to_disk) table_of(slots[i]).disk_index.insert(key, home);
    table_of(slots[i]).index.erase(key, slots[i]);
    if (to_disk && foresight().active() && foresight().needed_in(slots[i]) > 0)
      log_.wanted().add({&home, 1});
    done = i + 1;
  });
}

void Tiers::write(std::span<const Slot> slots) {
  std::array<std::vector<Slot>, heat_count> by_heat;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + 2 * lead < slots.size()) pool_.prefetch_notes(slots[i + 2 * lead]);
    if (i + lead < slots.size()) log_.prefetch_page(pool_.home(slots[i + lead]));
    if (pool_.header(slots[i]).clean != 0) continue;
    by_heat[static_cast<size_t>(log_.heat(pool_.home(slots[i])))].push_back(slots[i]);
  }
  for (size_t heat = 0; heat < heat_count; ++heat) append(by_heat[heat], static_cast<Heat>(heat));
}

void Tiers::append(std::span<const Slot> slots, Heat heat) {
  const RecordFormat& format = log_.format();
  for (std::span<const Slot> left = slots; !left.empty();) {
    const RowLog::Blanks blanks = log_.append_blanks(left.size(), heat);
    const auto encode = [&](size_t begin, size_t end) {
      const auto ask = [&](size_t i) { pool_.prefetch(left[begin + i]); };
      run_ahead(end - begin, lead, ask, [&](size_t turn) {
        const size_t i = begin + turn;
        format.encode(pool_.header(left[i]), pool_.row(left[i]), blanks.first + i,
                      blanks.records + i * format.bytes());
      });
    };
    ThreadPool& threads = context_.threads.for_items(blanks.count * format.bytes() / 16);
    threads.run_ranges(blanks.count, ceil_div(blanks.count, 2 * threads.threads()), encode);
    for (size_t i = 0; i < blanks.count; ++i) {
      if (i + lead < left.size() && pool_.home(left[i + lead]) != nowhere) {
        log_.prefetch(pool_.home(left[i + lead]));
      }
      if (const Location old = pool_.home(left[i]); old != nowhere) log_.kill(old);
      pool_.set_home(left[i], RowLog::location(blanks.segment, blanks.first + i));
      pool_.header(left[i]).clean = 1;
    }
    left = left.subspan(blanks.count);
  }
}

void Tiers::remove(std::span<const Slot> slots) {
  if (slots.empty()) return;
  for (const Slot slot : slots) disown_record(slot);
  release(slots, false);
}

void Tiers::sweep(size_t count) {
  constexpr size_t task_slots = 2048;
  for (count = std::min(count, pool_.slots()); count > 0;) {
    if (swept_ >= pool_.slots()) swept_ = 0;
    const size_t run = std::min({count, pool_.slots() - swept_, 4 * victims_at_once()});
    std::vector<std::vector<Slot>> found(ceil_div(run, task_slots));
    context_.threads.for_items(run / 4).run_ranges(run, task_slots, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        const auto slot = static_cast<Slot>(swept_ + 1 + i);
        const RowHeader& header = pool_.header(slot);
        if (header.used != 0 && context_.expired(header)) found[begin / task_slots].push_back(slot);
      }
    });
    std::vector<Slot> expired;
    for (const auto& some : found) expired.insert(expired.end(), some.begin(), some.end());
    remove(expired);
    swept_ += run;
    count -= run;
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
  std::vector<Slot> used;
  for (size_t index = 1; index <= pool_.slots(); ++index) {
    const auto slot = static_cast<Slot>(index);
    if (pool_.header(slot).used != 0) used.push_back(slot);
    if (used.size() == victims_at_once() || index == pool_.slots()) write(std::exchange(used, {}));
  }
  log_.flush();
}

void Tiers::forget_disk() {
  for (size_t slot = 1; slot <= pool_.slots(); ++slot) disown_record(static_cast<Slot>(slot));
  log_.clear();
}

}  // namespace embertide
