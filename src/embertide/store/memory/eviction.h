#pragma once

#include <cstdint>
#include <deque>

#include "embertide/store/memory/row_pool.h"

namespace embertide {

// Chooses the rows that leave memory, after S3-FIFO (Yang et al., 2023). A row that comes in is on
// trial, in a queue of a tenth of the rows, and stays only if it is used again there. A clock that
// counts uses down goes round the others, but only to make room for those that stay. A scan
// therefore passes through the queue and displaces nothing else.
class Eviction {
 public:
  static constexpr size_t bytes_a_slot = 1;

  explicit Eviction(RowPool& pool) : pool_(pool) {}

  // A row that was last trained within one turnover of the memory skips its trial.
  void admit(Slot slot, bool from_disk, uint64_t now);
  // A used slot that is not pinned, of which there must be one. The caller pins or releases it.
  Slot choose();

 private:
  Slot end_trial();

  RowPool& pool_;
  std::deque<Slot> trial_;  // may hold slots whose rows have since left
  size_t hand_ = 0;
  size_t admitted_ = 0;  // since `turn_start_`
  uint64_t turn_start_ = 0;
  uint64_t turn_steps_ = 0;
};

}  // namespace embertide
