#include "embertide/store/memory/foresight.h"

#include <atomic>
#include <vector>

#include "embertide/base/run_ahead.h"

namespace embertide {
namespace {

constexpr size_t keys_ahead = 16;

uint64_t hash_of(uint64_t table, Key key) { return mix64(key + (table << 48)); }
bool has_tag(uint32_t entry, uint64_t hash) { return entry >> 16 == (hash & 0xffff); }

}  // namespace

void Foresight::clear() {
  by_slot_ = {};
  by_key_ = {};
}

void Foresight::foresee(size_t distance) {
  horizon_ = static_cast<Time>(now_ + std::min(distance, farthest));
  const size_t slots = pool_.slots() + 1;
  if (const size_t known = by_slot_.size(); known < slots) {
    std::fill_n(by_slot_.extend(slots - known), slots - known, now_);
  }
  // Resizing forgets, so it waits for a large change.
  const size_t buckets = slots * (bytes_a_slot - sizeof(Time)) / sizeof(Bucket) + 1;
  if (buckets > 2 * by_key_.size() || 2 * buckets < by_key_.size()) {
    by_key_ = {};
    by_key_.assign(buckets, {now_, now_, now_, now_});
  }
}

void Foresight::expect(uint16_t table, std::span<const Key> keys, const Slot* slots) {
  std::vector<uint64_t> hashes(keys.size());
  size_t absent = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    hashes[absent] = keys[i];
    absent += slots[i] == no_row ? 1 : 0;
    // Threads would take a hot row's line from each other if every id wrote to it.
    const std::atomic_ref time(by_slot_[slots[i]]);
    if (time.load(std::memory_order_relaxed) != horizon_)
      time.store(horizon_, std::memory_order_relaxed);
  }
  const auto ask = [&](size_t i) {
    hashes[i] = hash_of(table, hashes[i]);
    prefetch_line(&bucket_of(hashes[i]));
  };
  run_ahead(absent, keys_ahead, ask, [&](size_t i) { note(hashes[i]); });
}

// It takes the place of the key's own entry, or else of the one that is due first.
void Foresight::note(uint64_t hash) {
  Bucket& bucket = bucket_of(hash);
  size_t least = SIZE_MAX;
  for (size_t i = 0; i < bucket.size(); ++i) {
    const uint32_t entry = std::atomic_ref(bucket[i]).load(std::memory_order_relaxed);
    const size_t worth = has_tag(entry, hash) ? 0 : 1 + lookups_to(static_cast<Time>(entry));
    least = std::min(least, worth * bucket.size() + i);
  }
  std::atomic_ref(bucket[least % bucket.size()])
      .store(static_cast<uint32_t>(hash << 16) | horizon_, std::memory_order_relaxed);
}

void Foresight::recall(std::span<const Slot> slots, bool early) {
  if (!active()) return;
  const auto hash_at = [&](size_t i) {
    const RowHeader& header = pool_.headers()[slots[i]];
    return hash_of(header.table, header.key);
  };
  const auto ask = [&](size_t i) {
    prefetch_line(&bucket_of(hash_at(i)));
    prefetch(slots[i]);
  };
  run_ahead(slots.size(), keys_ahead, ask, [&](size_t i) {
    const uint64_t hash = hash_at(i);
    Time time = early ? horizon_ : now_;
    for (const uint32_t entry : bucket_of(hash)) {
      time = has_tag(entry, hash) ? static_cast<Time>(entry) : time;
    }
    if (slots[i] < by_slot_.size()) by_slot_[slots[i]] = time;
  });
}

}  // namespace embertide
