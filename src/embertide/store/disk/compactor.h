#pragma once

#include <deque>

#include "embertide/store/memory/tiers.h"

namespace embertide {

// Reclaims the space of dead and expired records, a segment at a time. The background thread reads
// the segment, and its live records move to the end of the log between steps.
class Compactor {
 public:
  Compactor(StoreContext& context, Tiers& tiers) : context_(context), tiers_(tiers) {}

  // Does the work whose reads have ended. It waits for the disk only if it has fallen behind.
  void keep_up() { work(urgent_percent); }
  // Waits until there is nothing to do.
  void finish() { work(start_percent); }

 private:
  // Records on disk, against the live ones.
  static constexpr size_t start_percent = 140;
  static constexpr size_t urgent_percent = 155;

  struct Read {
    size_t block;
    std::shared_ptr<Memory> bytes;
    Outcome done;
  };

  void work(size_t wait_percent);
  size_t unexpired_records() const;
  bool exceeds(size_t percent) const;
  bool choose_victim();
  void start_reads();
  void take_block();
  void move_record(const std::byte* record, size_t number);

  StoreContext& context_;
  Tiers& tiers_;
  std::shared_ptr<Segment> victim_;
  size_t next_block_ = 0;
  std::deque<Read> reads_;
  std::shared_ptr<Memory> spare_;
};

}  // namespace embertide
