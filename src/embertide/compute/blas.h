#pragma once

#include <string>

#include "embertide/base/trace.h"
#include "embertide/compute/matrix.h"

namespace embertide {

// A factor of a product: a matrix or its transpose.
struct Factor {
  ConstMatrix matrix;
  bool transposed = false;

  size_t rows() const { return transposed ? matrix.cols : matrix.rows; }
  size_t cols() const { return transposed ? matrix.rows : matrix.cols; }
  Factor row_range(size_t begin, size_t end) const {
    return {transposed ? matrix.col_range(begin, end) : matrix.row_range(begin, end), transposed};
  }
  Factor col_range(size_t begin, size_t end) const {
    return {transposed ? matrix.row_range(begin, end) : matrix.col_range(begin, end), transposed};
  }
};

// Adds a product's operations to the trace, and the time for which it lives.
class ProductTally {
 public:
  ProductTally(const Factor& a, Matrix out) : begin_(tracing() ? trace_clock() : 0) {
    tally(Tally::product_operations, 2 * out.rows * out.cols * a.cols());
  }
  ~ProductTally() {
    if (begin_ != 0)
      tally(Tally::product_nanoseconds, static_cast<uint64_t>(trace_clock() - begin_));
  }

 private:
  int64_t begin_;
};

// out = a b, or out += a b, on the calling thread alone.
void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate);

// The library and the kernel that it chose for this CPU.
std::string blas_description();

}  // namespace embertide
