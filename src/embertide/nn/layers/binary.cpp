// Arithmetic on two tensors. A fixed dimension of 1 stretches to the other's, as does a single
// value.

#include "embertide/base/error.h"
#include "embertide/nn/elements.h"

namespace embertide {
namespace {

Shape joint_shape(const Shape& a, const Shape& b) {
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

template <BinaryMath::Kind kind>
class Binary final : public Layer {
 public:
  Binary(const Shape& a, const Shape& b) : Layer(joint_shape(a, b)) {
    if (a.width() != b.width() || a.width() != shape().width()) {
      places_ = {stretched_places(a, shape()), stretched_places(b, shape())};
    }
  }

  void forward(Frame& frame) const override {
    with_operands(frame, [&](const auto& a, const auto& b) {
      fill_output(frame,
                  [=](size_t r, size_t c) { return BinaryMath{kind}.value(a(r, c), b(r, c)); });
    });
  }

  void backward(Frame& frame) const override {
    const ConstMatrix g = frame.output_gradient;
    with_operands(frame, [&](const auto& a, const auto& b) {
      pass_back(frame, 0,
                [=](size_t r, size_t c) { return g.row(r)[c] * BinaryMath{kind}.by_a(b(r, c)); });
      pass_back(frame, 1, [=](size_t r, size_t c) {
        return g.row(r)[c] * BinaryMath{kind}.by_b(a(r, c), b(r, c));
      });
    });
  }

 private:
  template <typename Body>
  void with_operands(const Frame& frame, const Body& body) const {
    const auto plain = [&](size_t i) {
      return [x = frame.inputs[i]](size_t r, size_t c) { return x.row(r)[c]; };
    };
    const auto stretched = [&](size_t i) {
      return [x = frame.inputs[i], at = places_[i].data()](size_t r, size_t c) {
        return x.row(r)[at[c]];
      };
    };
    if (places_.empty()) {
      body(plain(0), plain(1));
    } else {
      body(stretched(0), stretched(1));
    }
  }

  template <typename Value>
  void pass_back(const Frame& frame, size_t input, const Value& value) const {
    const InputGradient& target = frame.input_gradients[input];
    if (!target.wanted() || target.matrix.cols == frame.output.cols) {
      fill_gradient(frame, input, value);
      return;
    }
    frame.each_block([&](size_t begin, size_t end) {
      start_gradient(target, begin, end);
      for (size_t r = begin; r < end; ++r) {
        for (size_t c = 0; c < frame.output.cols; ++c)
          target.matrix.row(r)[places_[input][c]] += value(r, c);
      }
    });
  }

  std::vector<std::vector<uint32_t>> places_;  // by input; none if neither stretches
};

}  // namespace

std::vector<uint32_t> stretched_places(const Shape& input, const Shape& output) {
  std::vector<uint32_t> result(output.width());
  for (size_t c = 0; c < result.size() && input.width() > 1; ++c) {
    for (size_t axis = output.dims.size(), rest = c, stride = 1; axis-- > 0;) {
      result[c] += static_cast<uint32_t>(rest % output.dims[axis] % input.dims[axis] * stride);
      rest /= output.dims[axis];
      stride *= input.dims[axis];
    }
  }
  return result;
}

BinaryMath parse_binary(const Json& settings) {
  return {static_cast<BinaryMath::Kind>(
      settings["type"].choice({"add", "subtract", "multiply", "divide"}))};
}

std::unique_ptr<Layer> make_binary(const Json& settings, std::span<const Shape> inputs) {
  require_inputs(inputs, 2);
  using enum BinaryMath::Kind;
  const BinaryMath::Kind kind = parse_binary(settings).kind;
  if (kind == add) return std::make_unique<Binary<add>>(inputs[0], inputs[1]);
  if (kind == subtract) return std::make_unique<Binary<subtract>>(inputs[0], inputs[1]);
  if (kind == multiply) return std::make_unique<Binary<multiply>>(inputs[0], inputs[1]);
  return std::make_unique<Binary<divide>>(inputs[0], inputs[1]);
}

}  // namespace embertide
