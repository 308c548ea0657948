// Attention among each sample's ragged rows: softmax(scale Q K') V for each head. If it is causal,
// a row sees only itself and those before it. Lists may have any length, so the shares are not
// kept: backward finds them again from the logarithm of their total.

#include "embertide/compute/scalar_math.h"
#include "embertide/compute/vector_loops.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct RowPairs {
  // What is saved for each row and head. The second is the mean slope of its shares.
  enum Column : uint8_t { log_total, level, count };
  static constexpr size_t run = 16;  // of rows, whose exponentials are one vector

  ET_INLINE Range seen_by(size_t r) const {
    const size_t sample = samples.of_row(r);
    return {samples.begin(sample), causal ? r + 1 : samples.end(sample)};
  }
  ET_INLINE Range seeing(size_t r) const {
    const size_t sample = samples.of_row(r);
    return {causal ? r : samples.begin(sample), samples.end(sample)};
  }
  ET_INLINE float& of(size_t r, size_t head, Column which) const {
    return saved.row(r)[head * count + which];
  }
  ET_INLINE float dot(ConstMatrix a, size_t i, ConstMatrix b, size_t j, size_t head) const {
    const float* left = a.row(i) + head * dim;
    const float* right = b.row(j) + head * dim;
    return lane_sum(dim, [&](size_t c) { return left[c] * right[c]; });
  }
  ET_INLINE float score(size_t i, size_t j, size_t head) const {
    return scale * dot(query, i, key, j, head);
  }
  // The head's part of row `r` of `out` becomes `kept` times itself, if that is not 0, plus the
  // weighted rows of `x` from `first`.
  ET_INLINE void mix(Matrix out, size_t r, size_t head, float kept, const float* weights,
                     ConstMatrix x, Range rows) const {
    in_chunks(dim, [&](size_t first, auto width) {
      float* to = out.row(r) + head * dim + first;
      float sums[decltype(width){}] = {};
      for (size_t c = 0; c < width && kept != 0; ++c) sums[c] = kept * to[c];
      for (size_t j = rows.begin; j < rows.end; ++j) {
        const float* from = x.row(j) + head * dim + first;
        ET_SIMD
        for (size_t c = 0; c < width; ++c) sums[c] += weights[j - rows.begin] * from[c];
      }
      for (size_t c = 0; c < width; ++c) to[c] = sums[c];
    });
  }
  ET_INLINE static Range run_from(size_t first, Range all) {
    return {first, first + run < all.end ? first + run : all.end};
  }
  ET_INLINE static void to_powers(float* values, float less) {
    ET_SIMD
    for (size_t i = 0; i < run; ++i) {
      const float below = values[i] - less;
      values[i] = portable_exp(below < 0 ? below : 0) + below * 0;  // it would hide a NaN
    }
  }

  // Each run may raise the largest score, and then scales down what came before.
  ET_INLINE void attend(size_t r, size_t head, Matrix out) const {
    const Range all = seen_by(r);
    float most = 0;
    float total = 0;
    for (size_t first = all.begin; first < all.end; first += run) {
      const Range rows = run_from(first, all);
      float shares[run] = {};
      for (size_t j = rows.begin; j < rows.end; ++j) shares[j - first] = score(r, j, head);
      const float earlier = most;
      most = first == all.begin ? shares[0] : most;
      for (size_t i = 0; i < rows.end - first; ++i) most = most < shares[i] ? shares[i] : most;
      to_powers(shares, most);
      const float kept = first == all.begin ? 0 : portable_exp(earlier - most);
      total *= kept;
      for (size_t i = 0; i < rows.end - first; ++i) total += shares[i];
      mix(out, r, head, kept, shares, value, rows);
    }
    for (size_t c = head * dim; c < (head + 1) * dim; ++c) out.row(r)[c] /= total;
    of(r, head, log_total) = most + portable_log(total) + total * 0;
  }

  // For the pairs of row `r` with some `rows`, as the query or else as the key.
  ET_INLINE void slopes_of(size_t r, bool asks, Range rows, size_t head, ConstMatrix g,
                           float* shares, float* slopes) const {
    for (size_t other = rows.begin; other < rows.end; ++other) {
      const size_t i = asks ? r : other;
      const size_t j = asks ? other : r;
      shares[other - rows.begin] = score(i, j, head) - of(i, head, log_total);
      slopes[other - rows.begin] = dot(g, i, value, j, head) - of(i, head, level);
    }
    to_powers(shares, 0);
    for (size_t i = 0; i < run; ++i) slopes[i] *= scale * shares[i];
  }

  Samples samples;
  ConstMatrix query, key, value;
  Matrix saved;
  size_t dim;  // of one head
  float scale;
  bool causal;
};

struct SequenceAttention final : BlockLayer {
  SequenceAttention(const Json& settings, Shapes inputs)
      : BlockLayer(common_shape(require_inputs(inputs, 3))),
        heads(settings["heads"].integer(1, Shape::max_width)),
        causal(settings["causal"].boolean()) {
    if (shape().ragged.empty() || shape().dims.size() != 1)
      invalid("it takes ragged vectors, not ", shape().text());
    if (shape().width() % heads != 0)
      invalid("it cannot share ", shape().text(), " among ", heads, " heads");
  }

  size_t saved_width() const override { return heads * RowPairs::count; }

  RowPairs pairs(const Block& block) const {
    const size_t dim = shape().width() / heads;
    return {block.samples(),
            block.input(0),
            block.input(1),
            block.input(2),
            block.saved(),
            dim,
            1 / std::sqrt(static_cast<float>(dim)),
            causal};
  }

  void forward(const Block& block) const override {
    const RowPairs p = pairs(block);
    const Matrix out = block.output();
    block.each(out.rows, heads, ET_KERNEL(size_t r, size_t head) { p.attend(r, head, out); });
  }

  // The inputs may be one tensor, so their gradients are made apart and then handed over.
  void backward(const Block& block) const override {
    const RowPairs p = pairs(block);
    const ConstMatrix out = block.output();
    const ConstMatrix g = block.output_gradient();
    const Matrix all = block.scratch(3 * g.rows, g.cols);
    const Matrix of_query = all.row_range(0, g.rows);
    const Matrix of_key = all.row_range(g.rows, 2 * g.rows);
    const Matrix of_value = all.row_range(2 * g.rows, all.rows);
    block.each(
        g.rows, heads, ET_KERNEL(size_t r, size_t head) {
          p.of(r, head, RowPairs::level) = p.dot(g, r, out, r, head);
        });
    block.each(
        g.rows, heads, ET_KERNEL(size_t r, size_t head) {
          float shares[RowPairs::run] = {};
          float slopes[RowPairs::run] = {};
          const Range keys = p.seen_by(r);
          for (size_t first = keys.begin; first < keys.end; first += RowPairs::run) {
            const Range rows = RowPairs::run_from(first, keys);
            p.slopes_of(r, true, rows, head, g, shares, slopes);
            p.mix(of_query, r, head, first == keys.begin ? 0 : 1, slopes, p.key, rows);
          }
          const Range queries = p.seeing(r);
          for (size_t first = queries.begin; first < queries.end; first += RowPairs::run) {
            const Range rows = RowPairs::run_from(first, queries);
            const float kept = first == queries.begin ? 0 : 1;
            p.slopes_of(r, false, rows, head, g, shares, slopes);
            p.mix(of_key, r, head, kept, slopes, p.query, rows);
            p.mix(of_value, r, head, kept, shares, g, rows);
          }
        });
    block.copy(of_query, block.input_gradient(0));
    block.copy(of_key, block.input_gradient(1));
    block.copy(of_value, block.input_gradient(2));
  }

  size_t heads;
  bool causal;
};

const LayerTypes sequence_attention_types = {{"sequence_attention", make<SequenceAttention>}};

}  // namespace
}  // namespace embertide
