// Concat joins inputs along their first fixed dimension. Reshape gives one input new fixed
// dimensions. In both, the output's row is the inputs' rows, one after another.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

Shape joined(const Json& /*settings*/, Shapes inputs) {
  Shape shape = inputs[0];
  for (const Shape& input : inputs.subspan(1)) {
    if (input.ragged != shape.ragged || !std::equal(input.dims.begin() + 1, input.dims.end(),
                                                    shape.dims.begin() + 1, shape.dims.end())) {
      invalid("it cannot join ", inputs[0].text(), " and ", input.text());
    }
    shape.dims[0] += input.dims[0];
  }
  return shape;
}

Shape reshaped(const Json& settings, Shapes inputs) {
  const Shape& input = only_input(inputs);
  Shape shape = {input.ragged, {}};
  for (const Json& dim : settings["dims"].items()) shape.dims.push_back(dim.integer(1));
  if (shape.dims.empty() || shape.width() != input.width()) {
    invalid("it cannot reshape ", input.text(), " to ", shape.text());
  }
  return shape;
}

template <auto shape_of>
struct SideBySide final : BlockLayer {
  SideBySide(const Json& settings, Shapes inputs) : BlockLayer(shape_of(settings, inputs)) {
    for (const Shape& input : inputs) columns.push_back(columns.back() + input.width());
  }

  std::optional<size_t> column_of_input(size_t input) const override { return columns[input]; }

  void forward(const Block& block) const override {
    const Matrix y = block.output();
    for (size_t i = 0; i + 1 < columns.size(); ++i)
      block.copy(block.input(i), {y.col_range(columns[i], columns[i + 1])});
  }

  void backward(const Block& block) const override {
    const Matrix g = block.output_gradient();
    for (size_t i = 0; i + 1 < columns.size(); ++i)
      block.copy(g.col_range(columns[i], columns[i + 1]), block.input_gradient(i));
  }

  std::vector<size_t> columns = {0};
};

const LayerTypes concat_types = {{"concat", make<SideBySide<joined>>},
                                 {"reshape", make<SideBySide<reshaped>>}};

}  // namespace
}  // namespace embertide
