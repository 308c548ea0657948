#pragma once

#include <cstdint>
#include <span>

#include "embertide/store/memory/row_pool.h"

namespace embertide {

// When the rows of a pool are last needed, among the lookups that have been foreseen. A key that is
// not in memory has its time kept by hash, until its row comes in. It is only advice, and may
// forget.
class Foresight {
 public:
  static constexpr size_t farthest = 2048;  // lookups
  static constexpr size_t bytes_a_slot = 10;

  explicit Foresight(const RowPool& pool) : pool_(pool) {}

  size_t bytes() const { return by_slot_.size() * sizeof(Time) + by_key_.size() * sizeof(Bucket); }
  // Whether some lookup that it was told of is still to come.
  bool active() const { return !by_key_.empty() && lookups_to(horizon_) > 0; }
  void clear();

  // Starts to note the lookup that comes `distance` after the last one.
  void foresee(size_t distance);
  // Notes a table's keys, given their slots. Threads may call this at once.
  void expect(uint16_t table, std::span<const Key> keys, const Slot* slots);
  // For rows that have just come in, and are linked. An `early` one is needed at some time. Threads
  // may call this at once.
  void recall(std::span<const Slot> slots, bool early);
  void pass_lookup() { ++now_; }

  // In how many lookups, or 0 if it is not known to be.
  size_t needed_in(Slot slot) const {
    return slot < by_slot_.size() ? lookups_to(by_slot_[slot]) : 0;
  }
  void prefetch(Slot slot) const {
    if (slot < by_slot_.size()) prefetch_line(&by_slot_[slot]);
  }

 private:
  using Time = uint16_t;                   // counts lookups, in a circle
  using Bucket = std::array<uint32_t, 4>;  // each 16 bits of a key's hash, then a time

  size_t lookups_to(Time time) const {
    const auto distance = static_cast<Time>(time - now_);
    return distance <= farthest ? distance : 0;
  }
  Bucket& bucket_of(uint64_t hash) { return by_key_[(hash >> 32) * by_key_.size() >> 32]; }
  void note(uint64_t hash);

  const RowPool& pool_;
  Buffer<Time> by_slot_;
  Buffer<Bucket> by_key_;
  Time now_ = 0;
  Time horizon_ = 0;  // the last lookup that was foreseen
};

}  // namespace embertide
