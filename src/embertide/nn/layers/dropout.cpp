// Zeroes values at random in training, and scales the rest by 1 / (1 - rate). The mask is a
// function of the seed, the step, the layer and the row's place in the global batch, so none is
// stored.

#include "embertide/base/hash.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Dropout final : BlockLayer {
  Dropout(const Json& settings, Shapes inputs)
      : BlockLayer(only_input(inputs)), rate(static_cast<float>(settings["rate"].number())) {
    if (rate < 0 || rate >= 1) invalid("rate must be at least 0 and below 1, not ", rate);
  }

  void forward(const Block& block) const override { mask(block, block.input(0), {block.output()}); }
  void backward(const Block& block) const override {
    mask(block, block.output_gradient(), block.input_gradient(0));
  }

  void mask(const Block& block, ConstMatrix x, const Target& target) const {
    if (!block.training()) return block.copy(x, target);
    const auto threshold = static_cast<uint32_t>(static_cast<double>(rate) * 0x1p32);
    const float scale = 1 / (1 - rate);
    const uint64_t stream = block.stream();
    const uint64_t first_row = block.first_row();
    block.fill(
        target, ET_KERNEL(size_t r, size_t c) {
          const uint32_t bits =
              random_bits(substream(stream, first_row + r), static_cast<uint32_t>(c));
          return x.row(r)[c] * (bits >= threshold ? scale : 0);
        });
  }

  float rate;
};

const LayerTypes dropout_types = {{"dropout", make<Dropout>}};

}  // namespace
}  // namespace embertide
