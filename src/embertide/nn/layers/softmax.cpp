// Over the last fixed dimension.

#include "embertide/compute/softmax.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct Softmax final : BlockLayer {
  Softmax(const Json& /*settings*/, Shapes inputs) : BlockLayer(only_input(inputs)) {}

  void forward(const Block& block) const override {
    const size_t size = shape().dims.back();
    const ConstMatrix x = block.input(0);
    const Matrix y = block.output();
    block.each(
        y.rows, y.cols / size, ET_KERNEL(size_t r, size_t i) {
          softmax(x.row(r) + i * size, 1, size, y.row(r) + i * size);
        });
  }

  void backward(const Block& block) const override {
    const size_t size = shape().dims.back();
    const ConstMatrix y = block.output();
    const Matrix g = block.output_gradient();
    block.each(
        y.rows, y.cols / size, ET_KERNEL(size_t r, size_t i) {
          softmax_gradient(y.row(r) + i * size, size, g.row(r) + i * size);
        });
    block.copy(g, block.input_gradient(0));
  }
};

const LayerTypes softmax_types = {{"softmax", make<Softmax>}};

}  // namespace
}  // namespace embertide
