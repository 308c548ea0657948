// Attention among a row's vectors: softmax(scale Q K') V, for each head's part of the queries, keys
// and values. A head's shares have a column for each query, so that softmax runs across lanes.

#include "embertide/base/memory.h"
#include "embertide/compute/scalar_math.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct SelfAttention final : BlockLayer {
  // What one head works in. Padding is cheaper than a ragged edge.
  struct Room {
    Matrix turned;   // (dim, padded)
    Matrix totals;   // (padded)
    Matrix product;  // (vectors, dim)
    Matrix square;   // (vectors, padded)
  };

  SelfAttention(const Json& settings, Shapes inputs)
      : BlockLayer(common_shape(require_inputs(inputs, 3))),
        heads(settings["heads"].integer(1, Shape::max_width)),
        vectors(only_vectors_input(inputs.first(1)).dims[0]),
        padded(round_up(vectors, 16)),
        dim(inputs[0].dims[1] / heads),
        scale(static_cast<float>(settings["scale"].number())) {
    if (dim * heads != inputs[0].dims[1])
      invalid("it cannot share ", inputs[0].text(), " among ", heads, " heads");
    if (heads * vectors * padded > Shape::max_width)
      invalid(inputs[0].text(), " makes too many pairs");
  }

  size_t saved_width() const override { return heads * vectors * padded; }
  size_t most_rows() const override { return 1; }

  void forward(const Block& block) const override {
    const Room room = room_in(block);
    for (size_t head = 0; head < heads; ++head) {
      const Matrix shares = shares_of(block, head);
      against(block, part(block.input(1), head), part(block.input(0), head), room, shares, scale);
      softmax_down(block, shares, room.totals);
      mix(block, square(shares).turned(), block.input(2), head, room, {block.output()});
    }
  }

  void backward(const Block& block) const override {
    const Room room = room_in(block);
    const ConstMatrix g = block.output_gradient();
    for (size_t head = 0; head < heads; ++head) {
      const Matrix shares = shares_of(block, head);
      against(block, part(block.input(2), head), part(g, head), room, room.square, scale);
      softmax_back(block, shares, room.square, room.totals);
      mix(block, square(room.square).turned(), block.input(1), head, room, block.input_gradient(0));
      mix(block, square(room.square), block.input(0), head, room, block.input_gradient(1));
      mix(block, square(shares), g, head, room, block.input_gradient(2));
    }
  }

  Room room_in(const Block& block) const {
    const size_t totals = dim * padded;
    const size_t squares = totals + padded;
    const size_t product = squares + vectors * padded;
    const Matrix all = block.scratch(block.rows(), product + vectors * dim);
    return {all.col_range(0, totals), all.col_range(totals, squares),
            all.col_range(product, all.cols), all.col_range(squares, product)};
  }
  Matrix shares_of(const Block& block, size_t head) const {
    return block.saved().col_range(head * vectors * padded, (head + 1) * vectors * padded);
  }
  RowFactors part(ConstMatrix all, size_t head) const {
    return RowFactors(all, vectors, heads * dim).col_range(head * dim, (head + 1) * dim);
  }
  RowFactors square(ConstMatrix all) const {
    return RowFactors(all, vectors, padded).col_range(0, vectors);
  }

  // out = factor a b', with zeros in the padding.
  void against(const Block& block, const RowFactors& a, const RowFactors& b, const Room& room,
               Matrix out, float factor) const {
    const Matrix turned = room.turned;
    const size_t size = dim;
    const size_t run = padded;
    block.fill(turned, ET_KERNEL(size_t, size_t) { return 0.0F; });
    block.each(
        out.rows, vectors, ET_KERNEL(size_t r, size_t i) {
          for (size_t k = 0; k < size; ++k) turned.row(r)[k * run + i] = factor * b.at(r, i, k);
        });
    block.multiply_rows(a, {turned, dim, padded}, {out});
  }

  // The head's part of the target becomes the shares times its part of `x`.
  void mix(const Block& block, const RowFactors& shares, ConstMatrix x, size_t head,
           const Room& room, const Target& target) const {
    if (!target.wanted()) return;
    const Matrix product = room.product;
    const size_t size = dim;
    const size_t run = heads * dim;
    block.multiply_rows(shares, part(x, head), {product});
    block.each(
        product.rows, vectors, ET_KERNEL(size_t r, size_t i) {
          for (size_t k = 0; k < size; ++k)
            target.put(r, i * run + head * size + k, product.row(r)[i * size + k]);
        });
  }

  void softmax_down(const Block& block, Matrix s, Matrix totals) const {
    const size_t count = vectors;
    const size_t run = padded;
    block.each(
        s.rows, run / 16, ET_KERNEL(size_t r, size_t strip) {
          const float* first = s.row(r) + strip * 16;
          float most[16];
          for (size_t c = 0; c < 16; ++c) most[c] = first[c];
          for (size_t j = 1; j < count; ++j) {
            const float* next = first + j * run;
            for (size_t c = 0; c < 16; ++c) most[c] = most[c] < next[c] ? next[c] : most[c];
          }
          for (size_t c = 0; c < 16; ++c) totals.row(r)[strip * 16 + c] = most[c];
        });
    block.fill_vectors(
        {s}, run, ET_KERNEL(size_t r, size_t j, size_t c) {
          const float below = s.row(r)[j * run + c] - totals.row(r)[c];
          return portable_exp(below) + below * 0;  // the exponential would hide a NaN
        });
    block.sum_terms(
        {totals}, FixedTerms{count},
        ET_KERNEL(size_t r, size_t j, size_t c) { return s.row(r)[j * run + c]; });
    block.fill(totals, ET_KERNEL(size_t r, size_t c) { return 1 / totals.row(r)[c]; });
    block.fill_vectors(
        {s}, run, ET_KERNEL(size_t r, size_t j, size_t c) {
          return s.row(r)[j * run + c] * totals.row(r)[c];
        });
  }

  // Turns the gradient of the shares into that of the scores, in place.
  void softmax_back(const Block& block, ConstMatrix s, Matrix g, Matrix means) const {
    const size_t run = padded;
    block.sum_terms(
        {means}, FixedTerms{vectors}, ET_KERNEL(size_t r, size_t j, size_t c) {
          return s.row(r)[j * run + c] * g.row(r)[j * run + c];
        });
    block.fill_vectors(
        {g}, run, ET_KERNEL(size_t r, size_t j, size_t c) {
          return s.row(r)[j * run + c] * (g.row(r)[j * run + c] - means.row(r)[c]);
        });
  }

  size_t heads, vectors, padded;
  size_t dim;  // of one head
  float scale;
};

const LayerTypes self_attention_types = {{"self_attention", make<SelfAttention>}};

}  // namespace
}  // namespace embertide
