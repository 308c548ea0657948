// x (p + (1 - p) alpha), with a learned alpha for each value of a row. In PReLU, p is whether x is
// positive. In Dice (Zhou et al., 2018) it is the sigmoid of a second input, x after batch norm.

#include "embertide/compute/scalar_math.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

template <bool dice>
class Gated final : public Layer {
 public:
  explicit Gated(const Shape& input) : Layer(input) {}

  std::vector<ParameterSpec> parameters() const override {
    return {{"alpha", 1, shape().width(), {.centre = dice ? 0 : 0.25F}}};
  }

  void forward(Frame& frame) const override {
    const ConstMatrix x = frame.inputs[0];
    frame.saved.resize(x.rows * x.cols);
    const Matrix p = gates(frame);
    frame.each_block([&](size_t begin, size_t end) {
      if constexpr (dice) {
        kernels().dense.activate(Activation::sigmoid, frame.inputs[1].row_range(begin, end),
                                 nullptr, p.row_range(begin, end));
      } else {
        fill_rows(p, begin, end, false,
                  [x](size_t r, size_t c) { return x.row(r)[c] > 0 ? 1.0F : 0.0F; });
      }
      fill_rows(frame.output, begin, end, false,
                [x, p, alpha = frame.parameters[0].data](size_t r, size_t c) {
                  return x.row(r)[c] * gated_slope(p.row(r)[c], alpha[c]);
                });
    });
  }

  void backward(Frame& frame) const override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    const ConstMatrix p = gates(frame);
    const float* alpha = frame.parameters[0].data;
    // One pass, while a block is in the cache.
    const float* sums = frame.sum_blocks(x.cols, [&](size_t begin, size_t end, float* own) {
      const auto pass_back = [&](const InputGradient& target, const auto& value) {
        if (target.wanted()) fill_rows(target.matrix, begin, end, target.accumulate, value);
      };
      add_columns(own, x.cols, begin, end, [=](size_t r, size_t c) {
        return g.row(r)[c] * x.row(r)[c] * (1 - p.row(r)[c]);
      });
      pass_back(frame.input_gradients[0], [=](size_t r, size_t c) {
        return g.row(r)[c] * gated_slope(p.row(r)[c], alpha[c]);
      });
      if constexpr (dice) {
        pass_back(frame.input_gradients[1], [=](size_t r, size_t c) {
          return g.row(r)[c] * x.row(r)[c] * (1 - alpha[c]) * p.row(r)[c] * (1 - p.row(r)[c]);
        });
      }
    });
    std::copy_n(sums, x.cols, frame.parameter_gradients[0].data);
  }

 private:
  static Matrix gates(Frame& frame) {
    return packed_matrix(frame.saved.data(), frame.output.rows, frame.output.cols);
  }
};

}  // namespace

std::unique_ptr<Layer> make_prelu(const Json& settings, std::span<const Shape> inputs) {
  if (settings["type"].text() == "prelu") return std::make_unique<Gated<false>>(only_input(inputs));
  require_inputs(inputs, 2);
  return std::make_unique<Gated<true>>(common_shape(inputs));
}

}  // namespace embertide
