// Sums or averages each sample's rows of a ragged tensor, or takes the last. A sample with none
// gets zeros.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

enum class PoolMode : uint8_t { sum, mean, last };

ET_INLINE float share_of_row(PoolMode mode, const Samples& samples, size_t row) {
  const size_t sample = samples.of_row(row);
  if (mode == PoolMode::last) return row + 1 == samples.end(sample) ? 1 : 0;
  return 1 / static_cast<float>(mode == PoolMode::mean ? samples.length(sample) : 1);
}

struct Pool final : BlockLayer {
  Pool(const Json& settings, Shapes inputs)
      : BlockLayer({"", only_input(inputs).dims}),
        mode(static_cast<PoolMode>(settings["mode"].choice({"sum", "mean", "last"}))) {
    if (inputs[0].ragged.empty()) invalid("it takes a ragged input, not ", inputs[0].text());
  }

  size_t saved_width() const override { return 1; }  // the row's factor

  void forward(const Block& block) const override {
    const Samples samples = block.samples();
    const PoolMode own = mode;
    const ConstMatrix x = block.input(0);
    float* shares = block.saved().data;
    block.each(
        x.rows, 1, ET_KERNEL(size_t r, size_t) { shares[r] = share_of_row(own, samples, r); });
    block.sum_terms(
        {block.output()}, samples,
        ET_KERNEL(size_t, size_t r, size_t c) { return shares[r] * x.row(r)[c]; });
  }

  void backward(const Block& block) const override {
    const Samples samples = block.samples();
    const ConstMatrix g = block.output_gradient();
    const float* shares = block.saved().data;
    block.fill(
        block.input_gradient(0),
        ET_KERNEL(size_t r, size_t c) { return shares[r] * g.row(samples.of_row(r))[c]; });
  }

  PoolMode mode;
};

const LayerTypes pool_types = {{"pool", make<Pool>}};

}  // namespace
}  // namespace embertide
