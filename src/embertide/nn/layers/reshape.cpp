// Gives each row new fixed dimensions with the same number of values.

#include "embertide/base/error.h"
#include "embertide/nn/layers/side_by_side.h"

namespace embertide {

std::unique_ptr<Layer> make_reshape(const Json& settings, std::span<const Shape> inputs) {
  const Shape& input = only_input(inputs);
  Shape shape = {input.ragged, {}};
  for (const Json& dim : settings["dims"].items()) shape.dims.push_back(dim.integer(1));
  if (shape.dims.empty() || shape.width() != input.width()) {
    invalid("it cannot reshape ", input.text(), " to ", shape.text());
  }
  return std::make_unique<SideBySide>(shape, inputs);
}

}  // namespace embertide
