#include "embertide/nn/shape.h"

#include "embertide/base/error.h"

namespace embertide {

size_t Shape::width() const {
  size_t product = 1;
  for (const size_t dim : dims) {
    if (dim == 0 || dim > max_width || product * dim > max_width) {
      invalid("a row of shape ", text(), " must hold from 1 to ", max_width, " values");
    }
    product *= dim;
  }
  return product;
}

std::string Shape::text() const {
  std::string result = ragged.empty() ? "(batch" : "(ragged " + ragged;
  for (const size_t dim : dims) result += cat(", ", dim);
  return result + ")";
}

}  // namespace embertide
