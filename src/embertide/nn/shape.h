#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace embertide {

// A tensor is a matrix at run time. Its number of rows is a symbol, bound anew for each batch, and
// each row holds the fixed `dims` in row-major order.
struct Shape {
  static constexpr size_t max_width = size_t{1} << 24;

  // Empty for one row a sample. Otherwise the name of a ragged dimension: one row for each id of
  // that field's lists.
  std::string ragged;
  std::vector<size_t> dims;

  // Values in a row. Throws past `max_width`.
  size_t width() const;
  // Such as "(batch, 26, 16)".
  std::string text() const;
};

}  // namespace embertide
