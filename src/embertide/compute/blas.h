#pragma once

#include <string>

#include "embertide/base/trace.h"
#include "embertide/compute/matrix.h"

namespace embertide {

// Adds a product's operations to the trace, and the time for which it lives.
class ProductTally {
 public:
  ProductTally(Matrix out, size_t depth) : begin_(tracing() ? trace_clock() : 0) {
    tally(Tally::product_operations, 2 * out.rows * out.cols * depth);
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
