// A factorisation machine's second-order term: the sum of the dot products of all pairs of a row's
// vectors.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Fm final : BlockLayer {
  Fm(const Json& /*settings*/, Shapes inputs)
      : BlockLayer({only_vectors_input(inputs).ragged, {1}}), dim(inputs[0].dims[1]) {}

  size_t saved_width() const override { return dim; }  // the sum of the vectors
  size_t most_rows() const override { return 8; }

  // Half of the square of the sum, less the sum of the squares.
  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const Matrix y = block.output();
    const Matrix sums = block.saved();
    const Matrix squares = block.scratch(x.rows, 1);
    block.sum_terms(
        {sums}, FixedTerms{x.cols / dim},
        ET_KERNEL(size_t r, size_t i, size_t k) { return x.row(r)[i * sums.cols + k]; });
    block.sum_rows(
        y, dim, ET_KERNEL(size_t r, size_t c) { return sums.row(r)[c] * sums.row(r)[c]; });
    block.sum_rows(
        squares, x.cols, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * x.row(r)[c]; });
    block.each(
        y.rows, 1, ET_KERNEL(size_t r, size_t) { *y.row(r) = (*y.row(r) - *squares.row(r)) / 2; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const ConstMatrix g = block.output_gradient();
    const ConstMatrix sums = block.saved();
    block.fill_vectors(
        block.input_gradient(0), dim, ET_KERNEL(size_t r, size_t i, size_t k) {
          return *g.row(r) * (sums.row(r)[k] - x.row(r)[i * sums.cols + k]);
        });
  }

  size_t dim;
};

const LayerTypes fm_types = {{"fm", make<Fm>}};

}  // namespace
}  // namespace embertide
