// Functions of one value that have no parameter.

#include "embertide/nn/elements.h"

namespace embertide {
namespace {

template <UnaryMath::Kind kind>
class Unary final : public Layer {
 public:
  Unary(const Shape& input, const UnaryMath& math) : Layer(input), math_(math) {}

  void forward(Frame& frame) const override {
    fill_output(frame, [math = math_, x = frame.inputs[0]](size_t r, size_t c) {
      return fixed(math).value(x.row(r)[c]);
    });
  }

  void backward(Frame& frame) const override {
    fill_gradient(frame, 0,
                  [math = math_, x = frame.inputs[0], y = frame.output, g = frame.output_gradient](
                      size_t r, size_t c) {
                    return g.row(r)[c] * fixed(math).slope(x.row(r)[c], y.row(r)[c]);
                  });
  }

 private:
  static UnaryMath fixed(const UnaryMath& math) { return {kind, math.scale, math.shift}; }

  UnaryMath math_;
};

template <UnaryMath::Kind kind = UnaryMath::affine>
std::unique_ptr<Layer> of_kind(const Shape& input, const UnaryMath& math) {
  if constexpr (kind != UnaryMath::abs) {
    if (math.kind != kind) return of_kind<static_cast<UnaryMath::Kind>(kind + 1)>(input, math);
  }
  return std::make_unique<Unary<kind>>(input, math);
}

}  // namespace

UnaryMath parse_unary(const Json& settings) {
  const auto kind = static_cast<UnaryMath::Kind>(
      settings["type"].choice({"affine", "elu", "tanh", "exp", "log", "sqrt", "abs"}));
  return {
      kind,
      static_cast<float>(settings.get(kind == UnaryMath::elu ? "alpha" : "scale", 1.0).number()),
      static_cast<float>(settings.get("shift", 0.0).number())};
}

std::unique_ptr<Layer> make_unary(const Json& settings, std::span<const Shape> inputs) {
  return of_kind(only_input(inputs), parse_unary(settings));
}

}  // namespace embertide
