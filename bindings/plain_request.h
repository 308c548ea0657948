#pragma once

#include "common.h"
#include "embertide/serve/column_builder.h"

namespace embertide {

// Reads a request's columns straight from Python's own values and NumPy's arrays. It refuses
// nothing: what it cannot take is left to the front, which converts it or names the fault.
class PlainRequest {
 public:
  explicit PlainRequest(size_t columns) : builders_(columns) { columns_.reserve(columns); }

  // Adds the next column, or returns false. A `value` is one row's if it is a single value or
  // `one_row` is set, and otherwise has each row's. `holds_lists` is for a column that a flat list
  // would be ambiguous in.
  bool add(PyObject* value, bool one_row, bool holds_lists);

  std::span<const RawColumn> columns() const { return columns_; }
  size_t rows() const { return rows_.value_or(1); }

 private:
  bool add_sequence(PyObject* sequence, bool one_row, bool holds_lists);
  bool add_array(PyObject* object, bool one_row, bool holds_lists);
  bool finish(std::optional<size_t> rows);
  ColumnBuilder& builder() { return builders_[columns_.size()]; }

  SpareBuilders builders_;
  std::vector<RawColumn> columns_;
  std::optional<size_t> rows_;
  std::vector<nb::object> arrays_;  // whose values are borrowed
};

}  // namespace embertide
