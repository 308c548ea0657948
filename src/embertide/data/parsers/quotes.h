#pragma once

// Tells the quotes of delimited text from stray ones. A CSV parser takes any quote that starts a
// cell for an opening one, and so joins all rows up to the next quote into one.

#include <string_view>
#include <utility>
#include <vector>

namespace embertide {

struct WholeRows {
  size_t bytes = 0;
  // Where each cell begins and ends whose first character is a stray quote.
  std::vector<std::pair<size_t, size_t>> strays;
};

// `lines` starts at a row, and ends with a line break. A quote that does not close in its line is
// stray if it does not close within `longest` bytes, if it closes in the middle of a cell, or if
// the lines up to there look like rows of `width` cells. A width of 0 turns that last test off.
WholeRows whole_rows(std::string_view lines, char separator, size_t width, size_t longest);

}  // namespace embertide
