// The loss of ragged queries that each pick their answer among all rows' candidates, by a softmax
// of dot products. Its inputs are the queries, the candidates and the `TargetColumns`. The answer's
// own score gets no offset, and the answers of the sample's other queries are left out.
//
// Each row of the output has an equal share of the total, or outside training 0. Keeping the scores
// for backward would take a value for each pair, so forward makes the inputs' gradients, and
// backward only scales them. No later layer may therefore read those inputs.

#include "embertide/compute/scalar_math.h"
#include "embertide/compute/vector_loops.h"
#include "embertide/nn/define.h"
#include "embertide/nn/targets.h"

namespace embertide {
namespace {

struct BatchSoftmax final : BlockLayer {
  using Targets = TargetColumns<ConstMatrix>;

  struct Work {
    Samples samples;
    Targets targets;
    const float* offsets;              // side by side
    float *losses, *largest, *totals;  // for each query
  };

  BatchSoftmax(const Json& /*settings*/, Shapes inputs) : BlockLayer({"", {1}}) {
    require_inputs(inputs, 3);
    if (inputs[0].ragged.empty() || !inputs[1].ragged.empty() || !inputs[2].ragged.empty() ||
        inputs[0].width() != inputs[1].width() || inputs[2].width() != Targets::width) {
      invalid("it takes ragged queries, candidates of their width and targets, not ",
              inputs[0].text(), ", ", inputs[1].text(), " and ", inputs[2].text());
    }
  }

  bool needs_whole_batch() const override { return true; }
  size_t saved_width() const override { return 1; }

  void forward(const Block& block) const override {
    const Matrix total = {block.saved_once(), 1, 1, 1};
    const auto rows = static_cast<float>(block.rows());
    if (!block.training())
      return block.fill(block.output(), ET_KERNEL(size_t, size_t) { return 0.0F; });
    if (block.input_gradient(0).accumulate || block.input_gradient(1).accumulate)
      invalid("a softmax over the batch must be the last layer to read its inputs");
    const size_t queries = block.input(0).rows;
    float* room = block.scratch(1, 3 * queries + block.rows()).data;
    const Targets targets = {block.input(2)};
    const Matrix offsets = packed_matrix(room + 3 * queries, block.rows(), 1);
    block.fill(offsets, ET_KERNEL(size_t r, size_t) { return targets.offset(r); });
    const Work work = {block.samples(), targets,           offsets.data, room,
                       room + queries,  room + 2 * queries};
    block.through_products(block.input(0), block.input(1), block.input_gradient(0).matrix,
                           block.input_gradient(1).matrix,
                           [&](const Block& part, size_t first, Matrix scores) {
                             to_slopes(part, work, first, scores);
                           });
    block.sum_rows(total, queries, ET_KERNEL(size_t, size_t q) { return work.losses[q]; });
    block.fill(block.output(), ET_KERNEL(size_t, size_t) { return *total.data / rows; });
  }

  // The scores are those of the queries from `first`.
  static void to_slopes(const Block& block, const Work& given, size_t first, Matrix s) {
    const Work w = given;
    block.each(
        s.rows, 1, ET_KERNEL(size_t r, size_t) {
          float* row = s.row(r);
          const auto answer = static_cast<size_t>(w.targets.answer(first + r));
          const float own = w.losses[first + r] = row[answer];
          const size_t sample = w.samples.of_row(first + r);
          for (size_t q = w.samples.begin(sample); q < w.samples.end(sample); ++q)
            row[static_cast<size_t>(w.targets.answer(q))] = Targets::never;
          row[answer] = own - w.offsets[answer];
          w.largest[first + r] = lane_max(s.cols, [&](size_t c) { return row[c] + w.offsets[c]; });
        });
    block.fill(
        s, ET_KERNEL(size_t r, size_t c) {
          const float below = s.row(r)[c] + w.offsets[c] - w.largest[first + r];
          // A choice between the results would not be vectorised. The last term keeps a NaN.
          return portable_exp(below) * (below < -40 ? 0.0F : 1.0F) + below * 0;
        });
    block.sum_rows(
        packed_matrix(w.totals + first, s.rows, 1), s.cols,
        ET_KERNEL(size_t r, size_t c) { return s.row(r)[c]; });
    block.each(
        s.rows, 1, ET_KERNEL(size_t r, size_t) {
          const size_t q = first + r;
          w.losses[q] = w.largest[q] + portable_log(w.totals[q]) + w.totals[q] * 0 - w.losses[q];
          s.row(r)[static_cast<size_t>(w.targets.answer(q))] -= w.totals[q];
          w.totals[q] = 1 / w.totals[q];
        });
    block.fill(s, ET_KERNEL(size_t r, size_t c) { return s.row(r)[c] * w.totals[first + r]; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix g = block.output_gradient();
    const Matrix factor = {block.saved_once(), 1, 1, 1};
    const auto rows = static_cast<float>(g.rows);
    block.sum_rows(factor, g.rows, ET_KERNEL(size_t, size_t r) { return *g.row(r) / rows; });
    for (size_t input = 0; input < 2; ++input) {
      const Target own = block.input_gradient(input);
      block.fill(
          own, ET_KERNEL(size_t r, size_t c) { return *factor.data * own.matrix.row(r)[c]; });
    }
  }
};

const LayerTypes batch_softmax_types = {{"batch_softmax", make<BatchSoftmax>}};

}  // namespace
}  // namespace embertide
