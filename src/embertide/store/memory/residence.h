#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "embertide/store/disk/compactor.h"
#include "embertide/store/disk/fetcher.h"
#include "embertide/store/memory/budget.h"

namespace embertide {

// Keys that a later lookup will ask a table for. They may repeat.
struct ComingKeys {
  Table* table;
  std::span<const Key> keys;
};

// Decides which rows are in memory. Nothing here creates, counts or changes one.
class Residence {
 public:
  Residence(StoreContext& context, Budget& budget)
      : context_(context), budget_(budget), fetcher_(context) {}

  Tiers& tiers_of_width(size_t width);
  std::span<Tiers* const> tiers() const { return tiers_; }
  // Where a table's tiers are among those.
  size_t place_of(const Table& table) const;
  bool any_on_disk() const;

  // Writes the slot of every key that has a row, expired or not, and makes room for a row for each
  // of the others. Returns how many of those each part has. A `use` counts towards staying.
  std::vector<size_t> bring_in(std::span<const KeyPart> parts, bool use);
  // Starts to read the rows that bring_in would need. Writes to the parts' slots.
  void hint(std::span<const KeyPart> parts);
  // Notes what the lookup `distance` after the last one will need: its rows in memory then tend to
  // stay, and hints read those on disk with their neighbours.
  void foresee(std::span<const ComingKeys> coming, size_t distance);
  // Drops the records of changed rows, and reclaims what space is worth reclaiming.
  void compact();

 private:
  struct Size {
    Size(StoreContext& context, size_t width) : tiers(context, width), compactor(context, tiers) {}
    Tiers tiers;
    Compactor compactor;
  };

  // Calls `touch` with the number of each part whose tiers spill, once it has its slots.
  std::vector<size_t> probe(std::span<const KeyPart> parts, FunctionRef<void(size_t)> touch);
  // Returns how many there were.
  size_t admit_early(std::span<const KeyPart> parts, std::span<const std::vector<Slot>> early);
  void make_room(Tiers& tiers, std::span<const KeyPart> parts, std::span<const size_t> missing);

  StoreContext& context_;
  Budget& budget_;
  std::deque<Size> sizes_;
  std::vector<Tiers*> tiers_;
  Fetcher fetcher_;
};

}  // namespace embertide
