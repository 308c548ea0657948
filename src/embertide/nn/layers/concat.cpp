// Joins inputs along their first fixed dimension.

#include "embertide/base/error.h"
#include "embertide/nn/layers/side_by_side.h"

namespace embertide {

std::unique_ptr<Layer> make_concat(const Json& /*settings*/, std::span<const Shape> inputs) {
  Shape shape = inputs[0];
  for (const Shape& input : inputs.subspan(1)) {
    if (input.ragged != shape.ragged || !std::equal(input.dims.begin() + 1, input.dims.end(),
                                                    shape.dims.begin() + 1, shape.dims.end())) {
      invalid("it cannot join ", inputs[0].text(), " and ", input.text());
    }
    shape.dims[0] += input.dims[0];
  }
  return std::make_unique<SideBySide>(shape, inputs);
}

}  // namespace embertide
