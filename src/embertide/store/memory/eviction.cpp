#include "embertide/store/memory/eviction.h"

namespace embertide {

void Eviction::admit(Slot slot, bool from_disk, uint64_t now) {
  if (admitted_ == 0) turn_start_ = now;
  if (++admitted_ >= pool_.used()) {
    turn_steps_ = now - turn_start_;
    admitted_ = 0;
  }
  RowHeader& header = pool_.header(slot);
  if (from_disk && now - header.step < std::max(turn_steps_, now - turn_start_)) return;
  header.on_trial = 1;
  trial_.push_back(slot);
  // While there is free room nothing is evicted, and the queue must not outgrow its share.
  if (trial_.size() > pool_.used() / 4 + 64) {
    if (trial_.front() <= pool_.slots()) pool_.header(trial_.front()).on_trial = 0;
    trial_.pop_front();
  }
}

// The oldest row on trial if it failed, or else `no_row`.
Slot Eviction::end_trial() {
  const Slot slot = trial_.front();
  trial_.pop_front();
  if (trial_.size() > 16 && trial_[16] <= pool_.slots())
    __builtin_prefetch(&pool_.header(trial_[16]));
  if (slot > pool_.slots() || pool_.header(slot).on_trial == 0) return no_row;
  RowHeader& header = pool_.header(slot);
  header.on_trial = 0;
  return header.uses == 0 && header.pinned == 0 ? slot : no_row;
}

Slot Eviction::choose() {
  while (trial_.size() > pool_.used() / 10) {
    if (const Slot slot = end_trial(); slot != no_row) return slot;
  }
  for (size_t seen = 0;; ++seen) {
    // Four rounds without a victim mean that all others are pinned, so every trial ends.
    for (; seen > 4 * pool_.slots() && !trial_.empty(); trial_.pop_front()) {
      if (trial_.front() <= pool_.slots()) pool_.header(trial_.front()).on_trial = 0;
    }
    hand_ = hand_ >= pool_.slots() ? 1 : hand_ + 1;
    RowHeader& header = pool_.header(static_cast<Slot>(hand_));
    if (header.used == 0 || header.pinned != 0 || header.on_trial != 0) continue;
    if (header.uses == 0) return static_cast<Slot>(hand_);
    header.uses = (header.uses - 1U) & 3U;
  }
}

}  // namespace embertide
