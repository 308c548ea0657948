// Gives each row of a ragged first input its sample's row of the second. The first is not read.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Repeat final : BlockLayer {
  Repeat(const Json& /*settings*/, Shapes inputs)
      : BlockLayer({inputs[0].ragged, require_inputs(inputs, 2)[1].dims}) {
    if (inputs[0].ragged.empty() || !inputs[1].ragged.empty()) {
      invalid("it cannot repeat ", inputs[1].text(), " along ", inputs[0].text());
    }
  }

  bool reads_input(size_t input) const override { return input == 1; }

  void forward(const Block& block) const override {
    const Samples samples = block.samples();
    const ConstMatrix x = block.input(1);
    block.fill(
        block.output(), ET_KERNEL(size_t r, size_t c) { return x.row(samples.of_row(r))[c]; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix g = block.output_gradient();
    block.sum_terms(
        block.input_gradient(1), block.samples(),
        ET_KERNEL(size_t, size_t r, size_t c) { return g.row(r)[c]; });
  }
};

const LayerTypes repeat_types = {{"repeat", make<Repeat>}};

}  // namespace
}  // namespace embertide
