#include "embertide/store/memory/eviction.h"

namespace embertide {
namespace {

// Neighbouring slots go to one lane, so that lanes share no cache line of headers.
constexpr uint32_t lane_run = 16;
// After this many rows that could go but for being needed, one of them does.
constexpr size_t most_passed_over = 32;

}  // namespace

void Eviction::admit(std::span<const Slot> slots, bool from_disk, uint64_t now) {
  if (admitted_ == 0) turn_start_ = now;
  admitted_ += slots.size();
  if (admitted_ >= pool_.used()) {
    turn_steps_ = now - turn_start_;
    admitted_ = 0;
  }
  const uint64_t turnover = from_disk ? std::max(turn_steps_, now - turn_start_) : 0;
  const auto lanes = static_cast<uint32_t>(lanes_.size());
  for (Lane& lane : lanes_) lane.slots.clear();
  for (const Slot slot : slots) lanes_[slot / lane_run % lanes].slots.push_back(slot);
  threads_.for_items(slots.size()).run(lanes, [&](size_t lane) {
    for (const Slot slot : lanes_[lane].slots) {
      if (now - pool_.header(slot).step >= turnover) start_trial(lanes_[lane], slot);
    }
  });
}

void Eviction::start_trial(Lane& lane, Slot slot) {
  pool_.header(slot).on_trial = 1;
  lane.trial.push_back(slot);
  // While there is free room nothing is evicted, and the queue must not outgrow its share.
  if (lane.trial.size() * lanes_.size() > pool_.used() / 4 + 64) drop_trial(lane);
}

void Eviction::drop_trial(Lane& lane) {
  if (lane.trial.front() <= pool_.slots()) pool_.header(lane.trial.front()).on_trial = 0;
  lane.trial.pop_front();
}

// The oldest row on trial if it failed, or else `no_row`.
Slot Eviction::end_trial(Lane& lane) {
  const Slot slot = lane.trial.front();
  lane.trial.pop_front();
  if (lane.trial.size() > 16 && lane.trial[16] <= pool_.slots()) {
    prefetch_line(&pool_.header(lane.trial[16]));
    foresight_.prefetch(lane.trial[16]);
  }
  if (slot > pool_.slots() || pool_.header(slot).on_trial == 0) return no_row;
  RowHeader& header = pool_.header(slot);
  header.on_trial = 0;
  return header.uses == 0 && header.pinned == 0 && foresight_.needed_in(slot) == 0 ? slot : no_row;
}

Slot Eviction::next_victim(size_t index) {
  Lane& lane = lanes_[index];
  // Where the future is known, a long trial has little to add.
  const size_t on_trial = pool_.used() / (foresight_.active() ? 50 : 10);
  while (lane.trial.size() * lanes_.size() > on_trial) {
    if (const Slot slot = end_trial(lane); slot != no_row) return slot;
  }
  const size_t round = ceil_div(pool_.slots() + 1, lanes_.size() * lane_run) * lane_run;
  Slot latest = no_row;
  for (size_t seen = 0, passed_over = 0; seen < 8 * round; ++seen) {
    // Four rounds without a victim mean that all others are pinned, so every trial ends.
    while (seen == 4 * round && !lane.trial.empty()) drop_trial(lane);
    lane.hand = lane.hand + 1 >= round ? 0 : lane.hand + 1;
    const size_t slot =
        (lane.hand / lane_run * lanes_.size() + index) * lane_run + lane.hand % lane_run;
    if (slot > pool_.slots()) continue;
    RowHeader& header = pool_.header(static_cast<Slot>(slot));
    if (header.used == 0 || header.pinned != 0 || header.on_trial != 0) continue;
    if (header.uses != 0) {
      header.uses = (header.uses - 1U) & 3U;
      continue;
    }
    const size_t distance = foresight_.needed_in(static_cast<Slot>(slot));
    if (distance == 0) return static_cast<Slot>(slot);
    if (latest == no_row || distance > foresight_.needed_in(latest))
      latest = static_cast<Slot>(slot);
    if (++passed_over == most_passed_over) break;
  }
  return latest;
}

std::vector<Slot> Eviction::choose(size_t count) {
  std::vector<Slot> victims;
  // Others make up for a lane that has run out.
  while (const size_t wanted = count - victims.size()) {
    threads_.for_items(wanted).run(lanes_.size(), [&](size_t turn) {
      const size_t lane = (first_lane_ + turn) % lanes_.size();
      std::vector<Slot>& chosen = lanes_[lane].slots;
      chosen.clear();
      for (size_t i = turn; i < wanted; i += lanes_.size()) {
        const Slot victim = next_victim(lane);
        if (victim == no_row) break;
        pool_.header(victim).pinned = 1;
        chosen.push_back(victim);
      }
    });
    for (Lane& lane : lanes_) victims.insert(victims.end(), lane.slots.begin(), lane.slots.end());
    first_lane_ = (first_lane_ + wanted) % lanes_.size();
  }
  for (const Slot victim : victims) pool_.header(victim).pinned = 0;
  return victims;
}

}  // namespace embertide
