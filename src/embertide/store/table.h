#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "embertide/base/json.h"
#include "embertide/compute/optimizer.h"
#include "embertide/store/key_index.h"

namespace embertide {

// What a table is, apart from its rows. All of it is saved.
struct TableSettings {
  static constexpr size_t max_dim = 65536;

  // Reads `name`, `dim`, `optimizer` and `initializer`.
  explicit TableSettings(const Json& settings);

  // Values in a row: its weights, then their optimizer state.
  size_t row_width() const { return dim + optimizer.state_size(dim); }

  Json json;
  std::string name;
  size_t dim;
  Optimizer optimizer;
  Distribution initializer;
};

// One table of a Store, which owns it and whose lock guards all but its settings.
class Table {
 public:
  Table(TableSettings settings, uint16_t number, uint64_t seed, RowPool& pool);

  const TableSettings& settings() const { return settings_; }
  const std::string& name() const { return settings_.name; }
  size_t dim() const { return settings_.dim; }
  uint16_t number() const { return number_; }
  size_t size() const { return index_.size(); }
  RowPool& pool() { return pool_; }
  KeyIndex& index() { return index_; }

  // Changes whenever a row leaves its slot.
  uint64_t layout() const { return layout_; }

  // The steps in which this table had gradients.
  uint64_t clock() const { return clock_; }
  void set_clock(uint64_t clock) { clock_ = clock; }

  // Gives an absent key a newly allocated slot, whose values the caller then sets.
  void insert(Key key, Slot slot, uint64_t step);
  void erase(Slot slot);
  // A new row depends only on the seed, the table's name and the key.
  void initialise(Key key, float* row) const;

 private:
  TableSettings settings_;
  uint16_t number_;
  uint64_t stream_;
  uint64_t clock_ = 0;
  uint64_t layout_ = 1;
  RowPool& pool_;
  KeyIndex index_;
};

}  // namespace embertide
