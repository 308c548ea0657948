#include "embertide/store/memory/fresh_slots.h"

#include <numeric>

#include "embertide/store/memory/tiers.h"

namespace embertide {

void FreshSlots::allocate(std::span<const KeyPart> parts, std::span<const size_t> counts,
                          ThreadPool& threads) {
  slots_.clear();
  slots_.reserve(std::reduce(counts.begin(), counts.end()));
  of_pool_.clear();
  of_part_.assign(parts.size(), {});
  for (size_t first = 0; first < parts.size(); ++first) {
    if (of_part_[first].size() == counts[first]) continue;
    Tiers& tiers = parts[first].table->tiers();
    Slot* begin = slots_.end();
    for (size_t i = first; i < parts.size(); ++i) {
      if (&parts[i].table->tiers() == &tiers) of_part_[i] = {slots_.extend(counts[i]), counts[i]};
    }
    of_pool_.push_back({&tiers, {begin, slots_.end()}});
    tiers.pool().allocate(of_pool_.back().slots.size(), begin, threads);
  }
}

void FreshSlots::admit(bool from_disk, uint64_t now) const {
  for (const auto& [tiers, slots] : of_pool_) {
    if (from_disk || tiers->spilling()) tiers->eviction().admit(slots, from_disk, now);
  }
}

}  // namespace embertide
