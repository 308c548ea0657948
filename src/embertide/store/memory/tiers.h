#pragma once

#include <span>
#include <vector>

#include "embertide/store/disk/row_log.h"
#include "embertide/store/memory/eviction.h"
#include "embertide/store/table.h"

namespace embertide {

class DeviceTier;

// What the parts of a store share.
struct StoreContext {
  ThreadPool& threads;
  Disk& disk;
  TableList tables;
  uint64_t steps = 0;
  size_t table_count = 0;  // those that are not null
  TableList expiring;      // those whose rows expire
  DeviceTier* device = nullptr;
  size_t decay_bytes = 0;  // of all tables' records of their decay
  size_t spelling_bytes = 0;

  bool expired(const RowHeader& header) const {
    return tables[header.table]->ages.expired(header.step, steps);
  }
};

// The rows of one size, in memory and on disk, and every move of one from the first to the second.
// A key has at most one live record. Each method leaves all rows in place if it throws.
class Tiers {
 public:
  Tiers(StoreContext& context, size_t width)
      : context_(context),
        pool_(width),
        log_(context.disk, width),
        eviction_(pool_, context.threads) {}

  RowPool& pool() { return pool_; }
  RowLog& log() { return log_; }
  Eviction& eviction() { return eviction_; }
  Foresight& foresight() { return eviction_.foresight(); }
  // Expired rows count until they are reclaimed.
  size_t keys() const { return pool_.used() + disk_keys; }
  // Whether a row has ever been on disk alone. Until then, little is spent on choosing victims.
  bool spilling() const { return spilling_; }
  void start_spilling();

  // The most slots that the pool may have. Lowering it evicts the rows past it.
  size_t limit() const { return limit_; }
  void set_limit(size_t slots);
  // Evicts rows, but none of `pinned`, until `count` more fit.
  void make_room(size_t count, std::span<const std::span<const Slot>> pinned);

  // Removes rows that are in memory, and their records.
  void remove(std::span<const Slot> slots);
  // Looks at the next `count` slots, and removes the rows that have expired.
  void sweep(size_t count);
  // Drops the record of a row in memory, which is then written when it leaves or is saved.
  void disown_record(Slot slot);
  // Gives every row in memory an up-to-date record.
  void write_changes();
  // Drops all records. Every row must be in memory.
  void forget_disk();

  size_t disk_keys = 0;    // those in the tables' disk indexes
  size_t early_rows = 0;   // those that were brought in for a later batch, and not used since
  size_t coming_rows = 0;  // early ones that are being read

 private:
  Table& table_of(Slot slot) { return *context_.tables[pool_.header(slot).table]; }
  void evict(std::vector<Slot> slots);
  // Writes those that have changed.
  void write(std::span<const Slot> slots);
  void append(std::span<const Slot> slots, Heat heat);
  // Rows that go `to_disk` must have been written.
  void release(std::span<const Slot> slots, bool to_disk);
  void unlink(std::span<const Slot> slots, bool to_disk, size_t& done);
  size_t victims_at_once() const;

  StoreContext& context_;
  RowPool pool_;
  RowLog log_;
  Eviction eviction_;
  size_t limit_ = 0;
  size_t swept_ = 0;
  size_t checked_segments_ = 0;
  bool spilling_ = false;
};

}  // namespace embertide
