// Arithmetic on two tensors. A fixed dimension of 1 stretches to the other's, as does a single
// value.

#include "embertide/nn/define.h"

namespace embertide {
namespace {

enum class Arithmetic : uint8_t { add, subtract, multiply, divide };

ET_INLINE float combined(Arithmetic kind, float a, float b) {
  if (kind == Arithmetic::add) return a + b;
  if (kind == Arithmetic::subtract) return a - b;
  return kind == Arithmetic::multiply ? a * b : a / b;
}

ET_INLINE float slope_by(size_t input, Arithmetic kind, float a, float b) {
  if (kind == Arithmetic::add) return 1;
  if (kind == Arithmetic::subtract) return input == 0 ? 1 : -1;
  if (kind == Arithmetic::multiply) return input == 0 ? b : a;
  return input == 0 ? 1 / b : -a / b / b;
}

Shape joint_shape(Shapes inputs) {
  const Shape& a = require_inputs(inputs, 2)[0];
  const Shape& b = inputs[1];
  if (a.ragged == b.ragged && (a.width() == 1 || b.width() == 1)) return a.width() == 1 ? b : a;
  Shape shape = a;
  bool fit = a.ragged == b.ragged && a.dims.size() == b.dims.size();
  for (size_t i = 0; fit && i < a.dims.size(); ++i) {
    fit = a.dims[i] == b.dims[i] || a.dims[i] == 1 || b.dims[i] == 1;
    shape.dims[i] = std::max(a.dims[i], b.dims[i]);
  }
  if (!fit) invalid("it cannot combine ", a.text(), " and ", b.text());
  return shape;
}

// Appends each output value's place in the input, and then the output's values sorted by that.
void add_stretch(const Shape& input, const Shape& output, std::vector<uint32_t>& table) {
  const size_t width = output.width();
  const size_t uses = width / input.width();
  std::vector<uint32_t> found(input.width());
  table.resize(table.size() + 2 * width);
  uint32_t* places = &table[table.size() - 2 * width];
  for (uint32_t c = 0; c < width; ++c) {
    for (size_t axis = output.dims.size(), rest = c, stride = 1; found.size() > 1 && axis-- > 0;) {
      places[c] += static_cast<uint32_t>(rest % output.dims[axis] % input.dims[axis] * stride);
      rest /= output.dims[axis];
      stride *= input.dims[axis];
    }
    places[width + places[c] * uses + found[places[c]]++] = c;
  }
}

template <bool stretched>
struct Operand {
  Operand(const Block& block, size_t input)
      : x(block.input(input)),
        places(stretched ? block.table() + 2 * input * block.output().cols : nullptr) {}

  ET_INLINE float operator()(size_t r, size_t c) const {
    return x.row(r)[stretched ? places[c] : c];
  }

  ConstMatrix x;
  const uint32_t* places;
};

template <Arithmetic kind, bool stretched>
struct Binary final : BlockLayer {
  Binary(const Json& /*settings*/, Shapes inputs) : BlockLayer(joint_shape(inputs)) {
    for (size_t i = 0; stretched && i < 2; ++i) add_stretch(inputs[i], shape(), stretches);
  }

  std::span<const uint32_t> table() const override { return stretches; }

  void forward(const Block& block) const override {
    const Operand<stretched> a(block, 0);
    const Operand<stretched> b(block, 1);
    block.fill(
        block.output(), ET_KERNEL(size_t r, size_t c) { return combined(kind, a(r, c), b(r, c)); });
  }

  void backward(const Block& block) const override {
    pass_back<0>(block);
    pass_back<1>(block);
  }

  template <size_t input>
  void pass_back(const Block& block) const {
    const Operand<stretched> a(block, 0);
    const Operand<stretched> b(block, 1);
    const ConstMatrix g = block.output_gradient();
    const auto term = ET_KERNEL(size_t r, size_t c) {
      return g.row(r)[c] * slope_by(input, kind, a(r, c), b(r, c));
    };
    const size_t uses = g.cols / block.input(input).cols;
    if (!stretched || uses == 1) return block.fill(block.input_gradient(input), term);
    const uint32_t* users = (input == 0 ? a : b).places + g.cols;
    block.sum_terms(
        block.input_gradient(input), FixedTerms{uses},
        ET_KERNEL(size_t r, size_t i, size_t c) { return term(r, users[c * uses + i]); });
  }

  std::vector<uint32_t> stretches;
};

template <Arithmetic kind>
std::unique_ptr<BlockLayer> make_binary(const Json& settings, Shapes inputs) {
  const size_t width = joint_shape(inputs).width();
  const bool alike = inputs[0].width() == width && inputs[1].width() == width;
  return (alike ? make<Binary<kind, false>> : make<Binary<kind, true>>)(settings, inputs);
}

const LayerTypes binary_types = {{"add", make_binary<Arithmetic::add>},
                                 {"subtract", make_binary<Arithmetic::subtract>},
                                 {"multiply", make_binary<Arithmetic::multiply>},
                                 {"divide", make_binary<Arithmetic::divide>}};

}  // namespace
}  // namespace embertide
