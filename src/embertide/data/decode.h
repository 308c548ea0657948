#pragma once

// From a range of an Arrow column's rows to the values of a batch.

#include <span>

#include "embertide/data/batch.h"
#include "embertide/data/column.h"

namespace embertide {

// A bad value, at this row of the Arrow column. The reader adds the file and the column's name.
class CellError : public Error {
 public:
  CellError(size_t row, const std::string& message)
      : Error(ErrorKind::invalid, message), row_(row) {}
  size_t row() const { return row_; }

 private:
  size_t row_;
};

// Appends a bag for each row. A null, a NaN and a null list are empty bags, and null items are left
// out. With `delimited`, text came from a CSV file: it is trimmed, and an empty cell is null.
void decode_ids(const Column& column, size_t begin, size_t end, bool delimited, IdColumn& out);

// Missing values become `missing`.
void decode_numbers(const Column& column, size_t begin, float missing, std::span<float> out);

// Each must be present and in [0, 1].
void decode_labels(const Column& column, size_t begin, std::span<float> out);

// For inferring a column's role: missing values become NaN, and all that is no number infinity.
void probe_numbers(const Column& column, std::span<double> out);

}  // namespace embertide
