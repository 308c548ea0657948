// Gives each value of a row a learned vector, times that value.

#include "embertide/compute/initializer.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

struct NumberVectors final : BlockLayer {
  NumberVectors(const Json& settings, Shapes inputs)
      : BlockLayer({only_flat_input(inputs).ragged,
                    {inputs[0].width(), settings["dim"].integer(1, Shape::max_width)}}) {}

  std::vector<ParameterSpec> parameters() const override {
    const size_t count = shape().dims[0];
    return {{"weight", count, shape().dims[1],
             symmetric_uniform(1 / std::sqrt(static_cast<float>(count)))}};
  }

  void forward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const ConstMatrix w = block.parameter(0);
    block.fill_vectors(
        {block.output()}, w.cols,
        ET_KERNEL(size_t r, size_t i, size_t k) { return x.row(r)[i] * w.row(i)[k]; });
  }

  void backward(const Block& block) const override {
    const ConstMatrix x = block.input(0);
    const ConstMatrix w = block.parameter(0);
    const ConstMatrix g = block.output_gradient();
    block.sum_columns(
        block.parameter_gradient(0), g.cols,
        ET_KERNEL(size_t r, size_t c) { return x.row(r)[c / w.cols] * g.row(r)[c]; });
    block.fill(
        block.input_gradient(0), ET_KERNEL(size_t r, size_t c) {
          float total = 0;
          for (size_t k = 0; k < w.cols; ++k) total += g.row(r)[c * w.cols + k] * w.row(c)[k];
          return total;
        });
  }
};

const LayerTypes number_vectors_types = {{"number_vectors", make<NumberVectors>}};

}  // namespace
}  // namespace embertide
