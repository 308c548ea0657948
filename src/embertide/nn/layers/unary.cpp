// Functions of one value that have no parameter.

#include <cmath>

#include "embertide/base/error.h"
#include "embertide/compute/scalar_math.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

// `slope` takes the input and the output.
template <typename Function, typename Slope>
class Unary final : public Layer {
 public:
  Unary(const Shape& input, Function function, Slope slope)
      : Layer(input), function_(function), slope_(slope) {}

  void forward(Frame& frame) const override {
    fill_output(
        frame, [f = function_, x = frame.inputs[0]](size_t r, size_t c) { return f(x.row(r)[c]); });
  }

  void backward(Frame& frame) const override {
    fill_gradient(
        frame, 0,
        [slope = slope_, x = frame.inputs[0], y = frame.output, g = frame.output_gradient](
            size_t r, size_t c) { return g.row(r)[c] * slope(x.row(r)[c], y.row(r)[c]); });
  }

 private:
  Function function_;
  Slope slope_;
};

float number(const Json& settings, const char* name, double fallback) {
  return static_cast<float>(settings.get(name, fallback).number());
}

}  // namespace

std::unique_ptr<Layer> make_unary(const Json& settings, std::span<const Shape> inputs) {
  const auto make = [&]<typename Function, typename Slope>(Function function, Slope slope) {
    return std::unique_ptr<Layer>(
        std::make_unique<Unary<Function, Slope>>(only_input(inputs), function, slope));
  };
  const std::string type = settings["type"].text();
  if (type == "affine") {
    const float scale = number(settings, "scale", 1);
    const float shift = number(settings, "shift", 0);
    return make([=](float x) { return x * scale + shift; }, [=](float, float) { return scale; });
  }
  if (type == "elu") {
    const float alpha = number(settings, "alpha", 1);
    return make([=](float x) { return x <= 0 ? alpha * (portable_exp(x) - 1) : x; },
                [=](float x, float y) { return x <= 0 ? y + alpha : 1; });
  }
  if (type == "tanh") {
    return make([](float x) { return std::tanh(x); }, [](float, float y) { return 1 - y * y; });
  }
  if (type == "exp")
    return make([](float x) { return std::exp(x); }, [](float, float y) { return y; });
  if (type == "log")
    return make([](float x) { return std::log(x); }, [](float x, float) { return 1 / x; });
  if (type == "sqrt") {
    return make([](float x) { return std::sqrt(x); }, [](float, float y) { return 0.5F / y; });
  }
  return make([](float x) { return std::abs(x); },
              [](float x, float) { return x == 0 ? 0 : std::copysign(1.0F, x); });
}

}  // namespace embertide
