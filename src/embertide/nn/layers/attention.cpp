// Sums each sample's rows of ragged values, weighted by their scores or by the softmax of those.
// A ragged tensor has no padding, so there is nothing to mask. A sample with no rows gets zeros.

#include "embertide/compute/softmax.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Attention final : BlockLayer {
  Attention(const Json& settings, Shapes inputs)
      : BlockLayer({"", require_inputs(inputs, 2)[1].dims}),
        normalises(settings.get("softmax", true).boolean()) {
    if (inputs[0].ragged.empty() || inputs[0].ragged != inputs[1].ragged ||
        inputs[0].width() != 1) {
      invalid("it takes one score for each row of ragged values, not ", inputs[0].text(), " and ",
              inputs[1].text());
    }
  }

  size_t saved_width() const override { return 1; }  // the row's weight

  void forward(const Block& block) const override {
    const Samples samples = block.samples();
    const ConstMatrix scores = block.input(0);
    const ConstMatrix values = block.input(1);
    float* weights = block.saved().data;
    if (normalises) {
      block.each(
          samples.count, 1, ET_KERNEL(size_t s, size_t) {
            softmax(scores.row(samples.begin(s)), scores.stride, samples.length(s),
                    weights + samples.begin(s));
          });
    } else {
      block.copy(scores, {block.saved()});
    }
    block.sum_terms(
        {block.output()}, samples,
        ET_KERNEL(size_t, size_t r, size_t c) { return weights[r] * values.row(r)[c]; });
  }

  void backward(const Block& block) const override {
    const Samples samples = block.samples();
    const ConstMatrix values = block.input(1);
    const ConstMatrix g = block.output_gradient();
    const float* weights = block.saved().data;
    if (block.input_gradient(0).wanted()) {
      const Matrix slopes = block.scratch(values.rows, 1);
      block.sum_rows(
          slopes, g.cols,
          ET_KERNEL(size_t r, size_t c) { return values.row(r)[c] * g.row(samples.of_row(r))[c]; });
      block.each(
          normalises ? samples.count : 0, 1, ET_KERNEL(size_t s, size_t) {
            softmax_gradient(weights + samples.begin(s), samples.length(s),
                             slopes.row(samples.begin(s)));
          });
      block.copy(slopes, block.input_gradient(0));
    }
    block.fill(
        block.input_gradient(1),
        ET_KERNEL(size_t r, size_t c) { return weights[r] * g.row(samples.of_row(r))[c]; });
  }

  bool normalises;
};

const LayerTypes attention_types = {{"attention", make<Attention>}};

}  // namespace
}  // namespace embertide
