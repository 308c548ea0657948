#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "embertide/base/json.h"
#include "embertide/compute/row_layout.h"
#include "embertide/store/index/ages.h"
#include "embertide/store/index/disk_index.h"
#include "embertide/store/row_decay.h"

namespace embertide {

class Tiers;

// What a table is, apart from its rows. All of it is saved.
struct TableSettings {
  static constexpr size_t max_dim = widest_row;
  static constexpr size_t max_min_count = 1'000'000;  // counts are floats, and exact to 2^24

  // Reads `name`, `dim`, `optimizer`, `rows`, `initializer`, `min_count` and `expire_after`.
  explicit TableSettings(const Json& settings);

  // The floats that a row takes, with its optimizer state.
  size_t row_width() const { return layout.width(); }
  // The settings of the table that counts this one's keys until they are admitted.
  TableSettings for_counts() const;

  Json json;
  std::string name;
  size_t dim;
  Optimizer optimizer;
  RowLayout layout;
  Distribution initializer;
  size_t min_count;
  uint64_t expire_after;  // 0 for never
};

// One table of a Store, which owns it and whose lock guards all but its settings. A key with a row
// is in one of its two indexes.
class Table {
 public:
  Table(TableSettings settings, uint16_t number, uint64_t seed, Tiers& tiers);

  const TableSettings& settings() const { return settings_; }
  const std::string& name() const { return settings_.name; }
  size_t dim() const { return settings_.dim; }
  // Twice its place among the store's tables, plus 1 for a table of counts.
  uint16_t number() const { return number_; }
  size_t place() const { return number_ / 2U; }
  // Rows that have not expired.
  size_t size() const { return ages.limited() ? ages.live() : index.size() + disk_index.size(); }
  // Whether a row's weights are less than those that it holds, or may come to be.
  bool decays() const { return settings_.optimizer.decays_rows() || may_decay || decay.begun(); }
  Tiers& tiers() const { return tiers_; }
  RowPool& pool() const { return pool_; }

  // A new row depends only on the seed, the table's name and the key.
  void initialise(Key key, float* row) const;
  // Settles how rows of 16 bits are rounded at the present clock.
  uint64_t noise() const;
  // Puts a row whose values are set into the memory index.
  void link(Slot slot, const RowHeader& header);

  KeyIndex index;
  DiskIndex disk_index;
  Ages ages;
  RowDecay decay;
  bool may_decay = false;     // under another optimizer than its own
  Table* counts = nullptr;    // if min_count is above 1
  uint64_t clock = 0;         // the steps in which it had gradients
  uint64_t slot_version = 1;  // changes whenever a resolved slot may have gone stale

 private:
  TableSettings settings_;
  uint16_t number_;
  uint64_t stream_;
  Tiers& tiers_;
  RowPool& pool_;
};

// By number. Null where a table has no counts.
using TableList = std::vector<Table*>;

}  // namespace embertide
