#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "embertide/base/stopwatch.h"
#include "embertide/store/memory/tiers.h"

namespace embertide {

struct BudgetOptions {
  size_t bytes = 0;  // 0 derives a budget from the machine, for the whole process
  // If not 0, the budget is for the whole process, of which the rest is expected to take this much.
  size_t outside = 0;
};

// The bytes of batches that are read far ahead. Their readers keep to it without the store's lock.
struct LookAheadShare {
  std::atomic<size_t> allowed{0};
  std::atomic<size_t> held{0};
};

// Shares a store's memory out. The indexes and the buffers are paid for first, and the rest holds
// rows. It decides where rows are, never what they hold.
class Budget {
 public:
  explicit Budget(const BudgetOptions& options);

  size_t bytes() const { return bytes_; }
  bool given() const { return given_; }
  size_t io_bytes() const;
  void set_outside(size_t bytes) { outside_ = bytes; }
  // How many of a table's keys one call should take, when the caller is free to choose.
  size_t slice_keys(Tiers& tiers) const;

  // Sets the tiers' limits so that demand[i] keys of tiers[i] fit in memory at once, with
  // `coming_keys` more on disk. It may evict any row. Throws if a given budget is too small.
  void fit(const StoreContext& context, std::span<Tiers* const> tiers,
           std::span<const size_t> demand, size_t coming_keys = 0);
  // Whether these many keys would all fit in memory.
  bool holds(const StoreContext& context, std::span<Tiers* const> tiers,
             std::span<const size_t> keys);

  // For a while, fit() sets up to this much aside from the rows, if they can spare it.
  void want_look_ahead(size_t bytes) {
    look_ahead_wanted_ = bytes;
    calls_since_wanted_ = 0;
  }
  LookAheadShare look_ahead;

 private:
  struct Share {
    double peak = 0;     // of recent demands, in keys
    double traffic = 0;  // their recent sum, in bytes
  };

  size_t overhead(const StoreContext& context, std::span<Tiers* const> tiers, size_t more_keys);
  size_t outside(std::span<Tiers* const> tiers, size_t expected);
  // Returns what batches may take of it.
  size_t set_look_ahead_aside(std::span<Tiers* const> tiers, size_t room);
  void set_limits(std::span<Tiers* const> tiers, std::span<const size_t> demand, size_t room);
  bool limits_stand(std::span<Tiers* const> tiers, std::span<const size_t> demand, size_t room);
  std::vector<size_t> share_out(std::span<Tiers* const> tiers, std::span<const size_t> demand,
                                size_t room) const;

  bool given_;
  size_t bytes_;
  size_t outside_;
  size_t measured_ = 0;  // resident memory that is neither rows nor their index
  Stopwatch since_measured_;
  size_t calls_since_shared_ = 0;
  std::vector<Share> shares_;
  size_t look_ahead_wanted_ = 0;
  size_t calls_since_wanted_ = 0;
  size_t look_ahead_aside_ = 0;
  size_t look_ahead_touched_ = 0;  // of that; the allocator may keep what batches have freed
};

}  // namespace embertide
