#pragma once

#include <span>
#include <vector>

#include "embertide/store/key_part.h"

namespace embertide {

// Slots for rows that are coming into memory. Pools are shared and may move as they grow, so each
// hands out all of its slots at once, before a parallel loop fills them.
class FreshSlots {
 public:
  // There must be room for counts[i] more rows of part i.
  void allocate(std::span<const KeyPart> parts, std::span<const size_t> counts,
                ThreadPool& threads);
  std::span<const Slot> of(size_t part) const { return of_part_[part]; }
  // Makes the rows, once they are linked, candidates for eviction.
  void admit(bool from_disk, uint64_t now) const;

 private:
  struct OfPool {
    Tiers* tiers;
    std::span<const Slot> slots;
  };

  Buffer<Slot> slots_;
  std::vector<OfPool> of_pool_;
  std::vector<std::span<const Slot>> of_part_;
};

}  // namespace embertide
