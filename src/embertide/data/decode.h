#pragma once

// From a column's cells to numbers and keys. A bad value is noted as a fault of its row.

#include <span>

#include "embertide/data/batch.h"
#include "embertide/data/cell_range.h"
#include "embertide/data/schema.h"
#include "embertide/data/spelling.h"

namespace embertide {

// Lists of numbers, end to end.
struct NumberLists {
  Buffer<double> values;
  Buffer<size_t> offsets;  // rows + 1 of them
};

// Each of these writes NaN for a missing value. `out` has `width` values a row, or else one.
void read_numbers(const CellRange& cells, size_t width, std::span<double> out);
void read_labels(const CellRange& cells, const LabelFeature& label, std::span<double> out);
// In seconds. Without a format in the notation, a number is a time only if `counts` is set.
void read_times(const CellRange& cells, bool counts, std::span<double> out);

// A binary label takes two texts for one class if this gives the same for both.
std::string class_of_text(std::string_view text);

// A short cut, which returns false unless each row is one number of a numeric type.
bool read_plain_floats(const CellRange& cells, std::span<float> out);

// Infinity stands for a value that is no number.
void read_number_lists(const CellRange& cells, NumberLists& out);

// Makes a bag for each row. A null, a NaN and a null list are empty bags, and null items are left
// out. `by_value` chooses key_of_value for text. `weights` may be null.
void read_ids(const CellRange& cells, bool by_value, const NumberLists* weights, IdColumn& out);
// Tells the keeper of the feature's ids that it may lack, but for numbers that are their own keys.
void spell_ids(const CellRange& cells, const SparseFeature& feature, const SpellingShare& share,
               SpellingKeeper& keeper);

}  // namespace embertide
