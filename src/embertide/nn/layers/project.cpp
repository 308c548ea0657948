// Multiplies each vector of a row by one matrix, of shape (dim, units).

#include "embertide/compute/initializer.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Project final : BlockLayer {
  Project(const Json& settings, Shapes inputs)
      : BlockLayer({only_vectors_input(inputs).ragged,
                    {inputs[0].dims.front(), settings["units"].integer(1, Shape::max_width)}}),
        vectors(shape().dims[0]),
        dim(inputs[0].dims[1]),
        units(shape().dims[1]) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"weight", dim, units, symmetric_uniform(1 / std::sqrt(static_cast<float>(dim)))}};
  }
  size_t most_rows() const override { return 16; }

  void forward(const Block& block) const override {
    block.multiply_rows({block.input(0), vectors, dim}, RowFactors(block.parameter(0)),
                        {block.output()});
  }

  void backward(const Block& block) const override {
    const ConstMatrix w = block.parameter(0);
    const RowFactors g(block.output_gradient(), vectors, units);
    block.sum_products(block.parameter_gradient(0), {block.input(0), vectors, dim, true}, g);
    // Turned here, since the product would do it again for each row.
    const Matrix turned = block.scratch(units, dim);
    block.fill(turned, ET_KERNEL(size_t r, size_t c) { return w.row(c)[r]; });
    block.multiply_rows(g, RowFactors(turned), block.input_gradient(0));
  }

  size_t vectors, dim, units;
};

const LayerTypes project_types = {{"project", make<Project>}};

}  // namespace
}  // namespace embertide
