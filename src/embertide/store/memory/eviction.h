#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "embertide/store/memory/foresight.h"

namespace embertide {

// Chooses the rows that leave memory, after S3-FIFO (Yang et al., 2023). A row that comes in is on
// trial, in a queue of a tenth of the rows, and stays only if it is used again there. A clock that
// counts uses down goes round the others, but only to make room for those that stay. A scan
// therefore passes through the queue and displaces nothing else.
//
// Rows that a foreseen lookup needs are passed over. Among too many of those, the one that is
// needed latest goes.
//
// Slots are dealt to one lane for each thread. A lane has its own queue and clock, and gives an
// equal share of the victims.
class Eviction {
 public:
  static constexpr size_t bytes_a_slot = 1;

  Eviction(RowPool& pool, ThreadPool& threads)
      : pool_(pool),
        threads_(threads),
        foresight_(pool),
        lanes_(std::min<size_t>(threads.threads(), 64)) {}

  Foresight& foresight() { return foresight_; }
  // A row that was last trained within one turnover of the memory skips its trial.
  void admit(std::span<const Slot> slots, bool from_disk, uint64_t now);
  // Used slots that are not pinned, of which there must be enough.
  std::vector<Slot> choose(size_t count);

 private:
  struct alignas(64) Lane {
    std::deque<Slot> trial;   // may hold slots whose rows have since left
    size_t hand = 0;          // counts the lane's own slots
    std::vector<Slot> slots;  // those that are being admitted or chosen
  };

  void start_trial(Lane& lane, Slot slot);
  void drop_trial(Lane& lane);
  Slot end_trial(Lane& lane);
  // `no_row` if all of the lane's rows are pinned.
  Slot next_victim(size_t lane);

  RowPool& pool_;
  ThreadPool& threads_;
  Foresight foresight_;
  std::vector<Lane> lanes_;
  size_t first_lane_ = 0;  // which gives a victim more, where the count does not divide
  size_t admitted_ = 0;    // since `turn_start_`
  uint64_t turn_start_ = 0;
  uint64_t turn_steps_ = 0;
};

}  // namespace embertide
