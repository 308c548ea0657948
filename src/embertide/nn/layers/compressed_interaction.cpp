// A layer of xDeepFM's CIN. Each output vector is a weighted sum of a[i] * b[j], over all vectors i
// of one input and j of the other. The weight has a row for each (i, j).

#include "embertide/compute/initializer.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

Shape compressed_shape(const Json& settings, Shapes inputs) {
  const Shape& a = only_vectors_input(require_inputs(inputs, 2).first(1));
  const Shape& b = only_vectors_input(inputs.last(1));
  if (a.ragged != b.ragged || a.dims[1] != b.dims[1])
    invalid("it cannot pair the vectors of ", a.text(), " and ", b.text());
  if (a.dims[0] * b.width() > Shape::max_width)
    invalid(a.text(), " and ", b.text(), " make too many pairs");
  return {a.ragged, {settings["units"].integer(1, Shape::max_width), a.dims[1]}};
}

struct CompressedInteraction final : BlockLayer {
  CompressedInteraction(const Json& settings, Shapes inputs)
      : BlockLayer(compressed_shape(settings, inputs)),
        units(shape().dims[0]),
        dim(shape().dims[1]),
        pairs(inputs[0].dims[0] * inputs[1].dims[0]) {
    const size_t inner = inputs[1].dims[0];
    for (size_t pair = 0; pair < pairs; ++pair) {
      starts.push_back(static_cast<uint32_t>(pair / inner * dim));
      starts.push_back(static_cast<uint32_t>(pair % inner * dim));
    }
  }

  std::vector<ParameterSpec> parameters() const override {
    return {{"weight", pairs, units, symmetric_uniform(1 / std::sqrt(static_cast<float>(pairs)))}};
  }
  // A row's products are many times its inputs. They are made in the cache, and again in backward.
  size_t most_rows() const override { return 1; }
  std::span<const uint32_t> table() const override { return starts; }

  Matrix products(const Block& block) const {
    const ConstMatrix a = block.input(0);
    const ConstMatrix b = block.input(1);
    const uint32_t* start = block.table();
    const Matrix all = block.scratch(a.rows, pairs * dim);
    block.fill_vectors(
        {all}, dim, ET_KERNEL(size_t r, size_t pair, size_t k) {
          return a.row(r)[start[2 * pair] + k] * b.row(r)[start[2 * pair + 1] + k];
        });
    return all;
  }

  void forward(const Block& block) const override {
    block.multiply_rows(RowFactors(block.parameter(0)).turned(), {products(block), pairs, dim},
                        {block.output()});
  }

  void backward(const Block& block) const override {
    const Matrix all = products(block);
    const RowFactors g(block.output_gradient(), units, dim);
    block.sum_products(block.parameter_gradient(0), {all, pairs, dim}, g.turned());
    block.multiply_rows(RowFactors(block.parameter(0)), g, {all});
    const size_t run = block.input(1).cols;
    pass_back(block, 0, all, run, dim);
    pass_back(block, 1, all, dim, run);
  }

  // In `g`, this input's vectors have their products `own` apart, and the other's `others` apart.
  void pass_back(const Block& block, size_t input, ConstMatrix g, size_t own, size_t others) const {
    const ConstMatrix other = block.input(1 - input);
    const Target whole = block.input_gradient(input);
    const size_t size = dim;
    for (size_t i = 0; whole.wanted() && i < whole.matrix.cols / dim; ++i) {
      block.sum_terms(
          {whole.matrix.col_range(i * dim, (i + 1) * dim), whole.accumulate},
          FixedTerms{other.cols / dim}, ET_KERNEL(size_t r, size_t j, size_t k) {
            return g.row(r)[i * own + j * others + k] * other.row(r)[j * size + k];
          });
    }
  }

  size_t units, dim, pairs;
  std::vector<uint32_t> starts;  // of each pair's two vectors
};

const LayerTypes compressed_interaction_types = {
    {"compressed_interaction", make<CompressedInteraction>}};

}  // namespace
}  // namespace embertide
