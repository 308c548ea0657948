// Gives each ragged row the mean of its sample's rows up to itself. One that is k rows back weighs
// decay to the power of k.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct RunningMean final : BlockLayer {
  static constexpr size_t strip = 16;  // columns that go down a sample together

  RunningMean(const Json& settings, Shapes inputs)
      : BlockLayer(only_input(inputs)), decay(static_cast<float>(settings["decay"].number())) {
    if (inputs[0].ragged.empty()) invalid("it takes a ragged input, not ", inputs[0].text());
    if (decay < 0 || decay > 1) invalid("decay must be from 0 to 1, not ", decay);
  }

  size_t saved_width() const override { return 1; }  // the row's share of its own mean

  void forward(const Block& block) const override {
    const Samples samples = block.samples();
    const ConstMatrix x = block.input(0);
    const Matrix out = block.output();
    const float kept = decay;
    float* shares = block.saved().data;
    block.each(
        samples.count, 1, ET_KERNEL(size_t s, size_t) {
          float total = 0;
          for (size_t r = samples.begin(s); r < samples.end(s); ++r) {
            total = kept * total + 1;
            shares[r] = 1 / total;
          }
        });
    block.each(
        samples.count, (x.cols + strip - 1) / strip, ET_KERNEL(size_t s, size_t i) {
          const size_t count = x.cols - i * strip < strip ? x.cols - i * strip : strip;
          float means[strip] = {};
          for (size_t r = samples.begin(s); r < samples.end(s); ++r) {
            for (size_t c = 0; c < count; ++c) {
              means[c] += shares[r] * (x.row(r)[i * strip + c] - means[c]);
              out.row(r)[i * strip + c] = means[c];
            }
          }
        });
  }

  void backward(const Block& block) const override {
    const Samples samples = block.samples();
    const Matrix g = block.output_gradient();
    const float* shares = block.saved().data;
    block.each(
        samples.count, (g.cols + strip - 1) / strip, ET_KERNEL(size_t s, size_t i) {
          const size_t end = (i + 1) * strip < g.cols ? (i + 1) * strip : g.cols;
          for (size_t r = samples.end(s); r > samples.begin(s) + 1; --r) {
            for (size_t c = i * strip; c < end; ++c)
              g.row(r - 2)[c] += (1 - shares[r - 1]) * g.row(r - 1)[c];
          }
        });
    block.fill(
        block.input_gradient(0), ET_KERNEL(size_t r, size_t c) { return shares[r] * g.row(r)[c]; });
  }

  float decay;
};

const LayerTypes running_mean_types = {{"running_mean", make<RunningMean>}};

}  // namespace
}  // namespace embertide
