#include "embertide/store/memory/budget.h"

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/base/machine.h"
#include "embertide/store/disk/read_set.h"

namespace embertide {
namespace {

constexpr size_t least_io_bytes = size_t{512} << 10;
constexpr size_t most_io_bytes = size_t{48} << 20;
constexpr size_t io_share = 16;
constexpr size_t headroom_share = 128;  // for pages that the pools clear ahead
// How long the look-ahead keeps its share unused, so that it outlasts the pause between epochs.
constexpr size_t look_ahead_calls = 256;
// A table's shards, when they are too small to be compact.
constexpr size_t table_bytes = size_t{24} << 10;
// A budget that could hold no table is refused before it has one.
constexpr size_t first_table_bytes = size_t{1} << 20;

size_t slot_bytes(Tiers& tiers) {
  return tiers.pool().slot_bytes() + KeyIndex::most_bytes_a_key + Eviction::bytes_a_slot;
}

// While a key is being fetched and trained: its record's copy, its gradient, and lists of it.
size_t working_bytes(Tiers& tiers) {
  return tiers.log().format().bytes() + tiers.pool().width() * 2 + ReadSet::overhead + 64;
}

size_t foresight_bytes(Tiers& tiers) {
  return tiers.log().wanted().bytes() + tiers.foresight().bytes();
}

size_t total_bytes(std::span<Tiers* const> tiers, FunctionRef<size_t(size_t)> slots) {
  size_t total = 0;
  for (size_t i = 0; i < tiers.size(); ++i) total += slots(i) * slot_bytes(*tiers[i]);
  return total;
}

}  // namespace

Budget::Budget(const BudgetOptions& options)
    : given_(options.bytes != 0),
      bytes_(given_ ? options.bytes : usable_memory() / 5 * 4),
      outside_(options.outside) {}

size_t Budget::io_bytes() const {
  return std::clamp(bytes_ / io_share, least_io_bytes, most_io_bytes);
}

size_t Budget::slice_keys(Tiers& tiers) const {
  return std::max<size_t>(bytes_ / 8 / (slot_bytes(tiers) + working_bytes(tiers)), 1);
}

// All that is not rows or their index. For a whole process, measurement corrects what is expected.
size_t Budget::outside(std::span<Tiers* const> tiers, size_t expected) {
  if (given_ && outside_ == 0) return expected;
  if (since_measured_.seconds() > 0.01) {
    look_ahead_touched_ =
        std::min(std::max<size_t>(look_ahead_touched_, look_ahead.held), look_ahead_aside_);
    size_t own = look_ahead_touched_;
    for (Tiers* each : tiers) {
      own += foresight_bytes(*each);
      own +=
          each->pool().slots() * slot_bytes(*each) + each->disk_keys * DiskIndex::most_bytes_a_key;
    }
    const size_t resident = resident_memory();
    const size_t other = resident - std::min(resident, own);
    measured_ = given_ ? std::max(measured_, other) : other;
    since_measured_.lap();
  }
  return std::max(expected, measured_ + measured_ / 16);
}

size_t Budget::overhead(const StoreContext& context, std::span<Tiers* const> tiers,
                        size_t more_keys) {
  shares_.resize(tiers.size());
  size_t expected = outside_ + io_bytes() + (tiers.empty() ? first_table_bytes : 0);
  size_t keys = more_keys;
  for (size_t i = 0; i < tiers.size(); ++i) {
    // Blocks for writing and compacting, and the unused ends of huge pages.
    expected += 3 * tiers[i]->log().format().block_bytes();
    expected += std::min(4 * huge_page, tiers[i]->pool().slots() * slot_bytes(*tiers[i]) / 8);
    expected += static_cast<size_t>(shares_[i].peak) * working_bytes(*tiers[i]);
    keys += tiers[i]->keys();
  }
  expected += context.table_count * table_bytes;
  for (const Table* table : context.expiring) expected += table->ages.bytes();
  expected += context.decay_bytes + context.spelling_bytes;
  // Keys in memory pay too, so that evicting one always frees room.
  return outside(tiers, expected) + keys * DiskIndex::most_bytes_a_key + bytes_ / headroom_share;
}

bool Budget::holds(const StoreContext& context, std::span<Tiers* const> tiers,
                   std::span<const size_t> keys) {
  size_t count = 0;
  for (const size_t each : keys) count += each;
  const size_t rows = total_bytes(tiers, [&](size_t i) { return keys[i]; });
  return overhead(context, tiers, count) + rows + rows / 64 <= bytes_;
}

void Budget::fit(const StoreContext& context, std::span<Tiers* const> tiers,
                 std::span<const size_t> demand, size_t coming_keys) {
  shares_.resize(tiers.size());
  size_t batch_keys = 0;
  for (size_t i = 0; i < tiers.size(); ++i) {
    const auto keys = static_cast<double>(demand[i]);
    shares_[i].peak = std::max(keys, shares_[i].peak * 0.9);
    shares_[i].traffic =
        shares_[i].traffic * 0.999 + keys * static_cast<double>(slot_bytes(*tiers[i]));
    batch_keys += demand[i];
    tiers[i]->pool().set_headroom(bytes_ / headroom_share / tiers.size());
  }
  const size_t spent = overhead(context, tiers, coming_keys + batch_keys);
  const size_t batch_bytes = total_bytes(tiers, [&](size_t i) { return demand[i]; });
  const size_t needed = spent + batch_bytes;
  if (given_ && needed > bytes_) {
    size_t keys = coming_keys;
    for (Tiers* each : tiers) keys += each->keys();
    fail(ErrorKind::over_budget, "a memory budget of ", size_text(bytes_),
         " is too small: at least ", size_text(needed + needed / 4), " is needed, for ",
         outside_ != 0 ? "the rest of the process, " : "", "the store's buffers",
         batch_keys > 0 ? cat(", a batch of ", batch_keys, " keys") : "",
         keys > 0 ? cat(", and ", DiskIndex::most_bytes_a_key, " bytes for each of ", keys, " keys")
                  : "");
  }
  // A derived budget is a guess, and gives way.
  const size_t room = std::max(bytes_ - std::min(bytes_, spent), given_ ? 0 : 4 * batch_bytes);
  const size_t allowed = set_look_ahead_aside(tiers, room);
  set_limits(tiers, demand, room - look_ahead_aside_);
  look_ahead.allowed = allowed;
}

// Rows keep the room for a few batches, so looking ahead never makes a budget too small.
size_t Budget::set_look_ahead_aside(std::span<Tiers* const> tiers, size_t room) {
  if (++calls_since_wanted_ > look_ahead_calls) look_ahead_wanted_ = 0;
  size_t notes = 0;
  size_t held = look_ahead.held;
  for (Tiers* each : tiers) {
    if (look_ahead_wanted_ == 0) {
      each->log().wanted().clear();
      each->foresight().clear();
    }
    held += foresight_bytes(*each);
    notes += std::max(foresight_bytes(*each), WantedRecords::bytes_for(each->log().locations()) +
                                                  each->pool().slots() * Foresight::bytes_a_slot);
  }
  const size_t batch =
      total_bytes(tiers, [&](size_t i) { return static_cast<size_t>(shares_[i].peak); });
  const size_t spare = room - std::min(room, 4 * batch);
  size_t share = std::min(look_ahead_wanted_ + notes, spare / 3);
  if (look_ahead_wanted_ == 0 || share <= notes) share = notes = 0;
  look_ahead_aside_ = std::min(std::max(share, held), room - std::min(room, batch));
  return share - notes;
}

void Budget::set_limits(std::span<Tiers* const> tiers, std::span<const size_t> demand,
                        size_t room) {
  const auto unbounded = [&](size_t i) {
    const RowPool& pool = tiers[i]->pool();
    return std::max(pool.slots(), pool.used() + demand[i] + tiers[i]->coming_rows);
  };
  if (total_bytes(tiers, unbounded) <= room) {
    for (size_t i = 0; i < tiers.size(); ++i) tiers[i]->set_limit(unbounded(i));
  } else if (!limits_stand(tiers, demand, room)) {
    const std::vector<size_t> limits = share_out(tiers, demand, room);
    for (size_t i = 0; i < tiers.size(); ++i) tiers[i]->set_limit(limits[i]);
    calls_since_shared_ = 0;
  }
}

// Lowering a limit evicts rows whatever their use, so limits change seldom.
bool Budget::limits_stand(std::span<Tiers* const> tiers, std::span<const size_t> demand,
                          size_t room) {
  for (size_t i = 0; i < tiers.size(); ++i) {
    if (tiers[i]->limit() < demand[i]) return false;
  }
  const size_t total = total_bytes(tiers, [&](size_t i) { return tiers[i]->limit(); });
  return total <= room && total >= room / 10 * 9 &&
         (tiers.size() == 1 || ++calls_since_shared_ < 500);
}

// Beyond its demand, each gets room in proportion to its traffic, up to what it could fill.
std::vector<size_t> Budget::share_out(std::span<Tiers* const> tiers, std::span<const size_t> demand,
                                      size_t room) const {
  std::vector<size_t> limits(demand.begin(), demand.end());
  const size_t target = room - room / 50;
  const auto most = [&](size_t i) { return tiers[i]->keys() / 4 * 5 + 4 * demand[i] + 16; };
  for (size_t round = 0; round < tiers.size(); ++round) {
    const size_t taken = total_bytes(tiers, [&](size_t i) { return limits[i]; });
    if (taken >= target) break;
    double traffic = 0;
    for (size_t i = 0; i < tiers.size(); ++i) {
      if (limits[i] < most(i)) traffic += shares_[i].traffic + 1;
    }
    for (size_t i = 0; i < tiers.size(); ++i) {
      if (limits[i] >= most(i)) continue;
      const double bytes = static_cast<double>(target - taken) * (shares_[i].traffic + 1) / traffic;
      limits[i] = std::min(most(i), limits[i] + static_cast<size_t>(bytes) / slot_bytes(*tiers[i]));
    }
  }
  return limits;
}

}  // namespace embertide
