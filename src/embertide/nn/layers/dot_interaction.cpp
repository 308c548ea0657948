// DLRM's interaction: the dot product of each pair of a row's vectors, in the order (1, 0), (2, 0),
// (2, 1) and so on.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

ET_INLINE size_t pairs_below(size_t vector) { return vector * (vector - 1) / 2; }

struct DotInteraction final : BlockLayer {
  // Products are made for this many vectors at a time. Padding is cheaper than a ragged edge.
  static constexpr size_t strip = 16;

  DotInteraction(const Json& /*settings*/, Shapes inputs)
      : BlockLayer({inputs[0].ragged, {pairs_below(only_vectors_input(inputs).dims[0])}}),
        vectors(inputs[0].dims[0]),
        dim(inputs[0].dims[1]) {
    if (vectors < 2) invalid("it takes two vectors or more, not ", inputs[0].text());
  }

  size_t most_rows() const override { return 4; }

  void forward(const Block& block) const override {
    const size_t size = dim;
    const Matrix y = block.output();
    const Matrix turned = block.scratch(y.rows, (dim + vectors) * strip);
    const Matrix dots = turned.col_range(dim * strip, turned.cols);
    for (size_t first = 0; first < vectors; first += strip) {
      const size_t count = vectors - first;
      const ConstMatrix x = block.input(0).col_range(first * dim, vectors * dim);
      block.each(
          y.rows, strip, ET_KERNEL(size_t r, size_t j) {
            const float* from = x.row(r) + (j < count ? j : 0) * size;
            for (size_t k = 0; k < size; ++k) turned.row(r)[k * strip + j] = from[k];
          });
      block.multiply_rows({x, count, dim}, {turned, dim, strip}, {dots});
      block.each(
          y.rows, count, ET_KERNEL(size_t r, size_t i) {
            float* out = y.row(r) + pairs_below(first + i) + first;
            for (size_t j = 0; j < (i < strip ? i : strip); ++j)
              out[j] = dots.row(r)[i * strip + j];
          });
    }
  }

  void backward(const Block& block) const override {
    const size_t count = vectors;
    const ConstMatrix g = block.output_gradient();
    const Matrix pairs = block.scratch(g.rows, count * count);
    block.each(
        g.rows, count, ET_KERNEL(size_t r, size_t i) {
          const float* from = g.row(r) + pairs_below(i);
          float* square = pairs.row(r);
          for (size_t j = 0; j < i; ++j) square[i * count + j] = square[j * count + i] = from[j];
          square[i * count + i] = 0;
        });
    block.multiply_rows({pairs, count, count}, {block.input(0), count, dim},
                        block.input_gradient(0));
  }

  size_t vectors;
  size_t dim;
};

const LayerTypes dot_interaction_types = {{"dot_interaction", make<DotInteraction>}};

}  // namespace
}  // namespace embertide
