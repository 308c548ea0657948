#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "embertide/base/error.h"

namespace embertide {

// A row that cannot be used. `row` counts from the start of its chunk.
struct BadRow {
  size_t row = 0;
  std::string column;  // empty if the whole row is at fault
  std::string cause;
};

// The rows of a chunk that hold a bad value. Decoding notes them and goes on.
class Faults {
 public:
  explicit Faults(size_t rows) : rows_(rows) {}

  // The column that the next faults are in. The text must outlive those calls.
  void enter(std::string_view column) { column_ = column; }

  template <typename... Parts>
  [[gnu::cold]] void add(size_t row, const Parts&... cause) {
    if (bad_.empty() || row < first_.row) first_ = {row, std::string(column_), cat(cause...)};
    bad_.resize(rows_);
    bad_[row] = true;
  }

  bool any() const { return !bad_.empty(); }
  // Only if there are any.
  bool has(size_t row) const { return bad_[row]; }
  const BadRow& first() const { return first_; }

 private:
  size_t rows_;
  std::string_view column_;
  std::vector<bool> bad_;
  BadRow first_;
};

}  // namespace embertide
