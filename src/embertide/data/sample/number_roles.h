#pragma once

// What a column's numbers say about its role.

#include "embertide/data/sample/sampled.h"

namespace embertide {

// Fewer rows than this say little about whether values repeat.
inline constexpr size_t rows_to_be_unique = 100;

struct NumberSurvey {
  explicit NumberSurvey(const Sampled<double>& column);

  size_t numbers = 0;
  size_t others = 0;  // cells that are neither missing nor numbers
  bool fractions = false;
  bool lists = false;  // whether any row has several values
  bool even = true;    // whether all rows that have any have as many
};

// Reading a count as an id costs a little accuracy, while reading an id as a number loses the
// column. So whole numbers are ids unless they behave like counts, and are both if they behave like
// either.
enum class WholeNumbers : uint8_t { ids, row_numbers, counts_or_codes, counts };

// Of a column without lists. There is a label for each row, NaN where it is bad, or none at all.
WholeNumbers judge_whole_numbers(const Sampled<double>& column, std::span<const double> labels);

// Whether they number the rows, perhaps of a table that was then filtered or shuffled.
bool are_row_numbers(std::span<const double> values);
// Whether they could be a frame's index, which repeats if frames were joined, or if its rows were
// drawn with replacement.
bool are_an_index(std::span<const double> values);
bool seldom_repeat(std::span<const double> values);

}  // namespace embertide
