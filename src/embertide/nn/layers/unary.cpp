// Functions of one value that have no parameter.

#include "embertide/compute/scalar_math.h"
#include "embertide/nn/define.h"

namespace embertide {
namespace {

enum class Function : uint8_t { affine, elu, tanh, exp, log, sqrt, abs };

template <Function kind>
struct UnaryMath {
  float scale;  // ELU's alpha too
  float shift;

  ET_INLINE float value(float x) const {
    if (kind == Function::affine) return x * scale + shift;
    if (kind == Function::elu) return x <= 0 ? scale * (portable_exp(x) - 1) : x;
    if (kind == Function::tanh) return ::tanhf(x);
    if (kind == Function::exp) return ::expf(x);
    if (kind == Function::log) return ::logf(x);
    return kind == Function::sqrt ? ::sqrtf(x) : ::fabsf(x);
  }
  ET_INLINE float slope(float x, float y) const {
    if (kind == Function::affine) return scale;
    if (kind == Function::elu) return x <= 0 ? y + scale : 1;
    if (kind == Function::tanh) return 1 - y * y;
    if (kind == Function::exp) return y;
    if (kind == Function::log) return 1 / x;
    if (kind == Function::sqrt) return 0.5F / y;
    return x == 0 ? 0 : ::copysignf(1, x);
  }
};

template <Function kind>
struct Unary final : BlockLayer {
  Unary(const Json& settings, Shapes inputs)
      : BlockLayer(only_input(inputs)),
        math{static_cast<float>(
                 settings.get(kind == Function::elu ? "alpha" : "scale", 1.0).number()),
             static_cast<float>(settings.get("shift", 0.0).number())} {}

  void forward(const Block& block) const override {
    const UnaryMath<kind> f = math;
    const ConstMatrix x = block.input(0);
    block.fill(block.output(), ET_KERNEL(size_t r, size_t c) { return f.value(x.row(r)[c]); });
  }

  void backward(const Block& block) const override {
    const UnaryMath<kind> f = math;
    const ConstMatrix x = block.input(0);
    const ConstMatrix y = block.output();
    const ConstMatrix g = block.output_gradient();
    block.fill(
        block.input_gradient(0),
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * f.slope(x.row(r)[c], y.row(r)[c]); });
  }

  UnaryMath<kind> math;
};

const LayerTypes unary_types = {
    {"affine", make<Unary<Function::affine>>}, {"elu", make<Unary<Function::elu>>},
    {"tanh", make<Unary<Function::tanh>>},     {"exp", make<Unary<Function::exp>>},
    {"log", make<Unary<Function::log>>},       {"sqrt", make<Unary<Function::sqrt>>},
    {"abs", make<Unary<Function::abs>>}};

}  // namespace
}  // namespace embertide
