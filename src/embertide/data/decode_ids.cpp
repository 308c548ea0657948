#include <cmath>
#include <limits>

#include "embertide/data/cells.h"
#include "embertide/data/decode.h"

namespace embertide {
namespace {

template <typename Value>
std::optional<Key> key_of(Value value, bool by_value, const CellRange& cells, size_t row) {
  if constexpr (is_text<Value>) {
    return by_value ? key_of_value(value, cells.mark(), cells.notation.exponents)
                    : key_of_text(value);
  } else if constexpr (std::is_integral_v<Value>) {
    return static_cast<Key>(value);
  } else if constexpr (std::is_same_v<Value, Moment>) {
    return static_cast<Key>(value.seconds);
  } else if constexpr (std::is_floating_point_v<Value>) {
    try {
      if (!std::isnan(value)) return key_of_float(value);
    } catch (const Error& error) {
      cells.faults.add(row, error.what());
    }
  }
  return std::nullopt;
}

// A missing weight is 1.
float weight_of(const NumberLists& weights, size_t row, size_t item, Faults& faults) {
  const size_t place = weights.offsets[row] + item;
  if (place >= weights.offsets[row + 1] || std::isnan(weights.values[place])) return 1;
  if (std::abs(weights.values[place]) <= std::numeric_limits<float>::max()) {
    return static_cast<float>(weights.values[place]);
  }
  faults.add(row, "the weight of an id is not a finite number");
  return 1;
}

// `add(text, key)` writes the key of a filled cell, and returns whether it has one.
template <typename Add>
bool read_delimited_ids(const CellRange& cells, IdColumn& out, const Add& add) {
  out.keys.resize(cells.rows);
  out.offsets.resize(cells.rows + 1);
  Key* keys = out.keys.data();
  uint32_t* offsets = out.offsets.data();
  uint32_t count = offsets[0] = 0;
  const bool delimited = cells.if_delimited([&](size_t row, std::string_view text) {
    if (!text.empty() && add(text, keys[count])) ++count;
    offsets[row + 1] = count;
  });
  out.keys.resize(count);
  if (count == cells.rows) out.offsets.clear();
  return delimited;
}

bool read_delimited_ids(const CellRange& cells, bool by_value, IdColumn& out) {
  if (!by_value) {
    return read_delimited_ids(cells, out, [](std::string_view text, Key& key) {
      key = key_of_text(text);
      return true;
    });
  }
  return read_delimited_ids(cells, out, [&](std::string_view text, Key& key) {
    const std::optional<Key> found = key_of_value(text, cells.mark(), cells.notation.exponents);
    key = found.value_or(0);
    return found.has_value();
  });
}

// Whether the key, as a signed number, is the id. In a column of values, "7.0" counts as 7.
template <typename Value>
bool is_own_key(Value value, Key key) {
  const bool negative = static_cast<int64_t>(key) < 0;
  if constexpr (is_text<Value>) {
    return key != hash_text(value) && (!negative || value.find('-') != std::string_view::npos);
  } else {
    return !negative || !std::is_unsigned_v<Value>;
  }
}

}  // namespace

void spell_ids(const CellRange& cells, const SparseFeature& feature, const SpellingShare& share,
               SpellingKeeper& keeper) {
  const uint64_t name = hash_text(feature.name);
  const bool numbers = feature.by_value && feature.offset == 0;
  SpelledIds fresh;
  cells.each_item(
      [&]<typename Value>(size_t row, Value value) {
        const std::optional<Key> own = key_of(value, feature.by_value, cells, row);
        if (!own || (numbers && is_own_key(value, *own))) return;
        const Key key = *own + feature.offset;
        if (!share.covers(key) || keeper.has(name, key)) return;
        if constexpr (is_text<Value>) {
          if (!feature.by_value || !is_own_key(value, *own)) return fresh.add(key, value);
        }
        fresh.add(key, is_own_key(value, *own) ? std::to_string(static_cast<int64_t>(*own))
                                               : std::to_string(*own));
      },
      [](size_t /*row*/) {});
  if (fresh.size() > 0) keeper.add(feature.name, fresh);
}

void read_ids(const CellRange& cells, bool by_value, const NumberLists* weights, IdColumn& out) {
  out.clear();
  const auto copy = [&out, rows = cells.rows](const auto& cell) {
    Key* keys = out.keys.extend(rows);
    for (size_t row = 0; row < rows; ++row) keys[row] = static_cast<Key>(cell(row));
  };
  if (weights == nullptr && cells.if_plain<std::is_integral>(copy)) return;
  if (weights == nullptr && read_delimited_ids(cells, by_value, out)) return;

  out.keys.reserve(cells.rows);
  out.offsets.assign(cells.rows + 1, 0);
  size_t items = 0;
  bool single = weights == nullptr;
  cells.each_item(
      [&](size_t row, auto value) {
        if (const std::optional<Key> key = key_of(value, by_value, cells, row)) {
          out.keys.push_back(*key);
          if (weights != nullptr)
            out.weights.push_back(weight_of(*weights, row, items, cells.faults));
        }
        ++items;
      },
      [&](size_t row) {
        const size_t given =
            weights != nullptr ? weights->offsets[row + 1] - weights->offsets[row] : 0;
        if (given != 0 && items != 0 && given != items) {
          cells.faults.add(row, "it holds ", items, " ids, but has ", given, " weights");
        }
        items = 0;
        out.offsets[row + 1] = out.key_count();
        single &= out.keys.size() == row + 1;
      });
  if (single) out.offsets.clear();
}

}  // namespace embertide
