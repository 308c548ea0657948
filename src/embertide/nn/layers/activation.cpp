// ReLU and sigmoid as layers of their own.

#include "embertide/nn/activation.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

template <Activation kind>
struct Activating final : BlockLayer {
  Activating(const Json& /*settings*/, Shapes inputs) : BlockLayer(only_input(inputs)) {}

  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    block.fill(
        block.output(), ET_KERNEL(size_t r, size_t c) { return activated(kind, x.row(r)[c]); });
  }

  void backward(const Block& block) const override {
    const ConstMatrix y = block.output();
    const ConstMatrix g = block.output_gradient();
    block.fill(
        block.input_gradient(0), ET_KERNEL(size_t r, size_t c) {
          return before_activation(kind, y.row(r)[c], g.row(r)[c]);
        });
  }
};

const LayerTypes activation_types = {{"relu", make<Activating<Activation::relu>>},
                                     {"sigmoid", make<Activating<Activation::sigmoid>>}};

}  // namespace
}  // namespace embertide
