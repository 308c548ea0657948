// Layers in which each value of the output comes from one value of each input.

#include <numeric>

#include "embertide/cuda/layer_base.h"

namespace embertide {
namespace {

struct Activating final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const Activation kind = activation;
    const ConstMatrix x = frame.inputs[0];
    fill(
        backend, frame.output,
        ET_KERNEL(size_t r, size_t c) { return activated(kind, x.row(r)[c]); });
  }

  void backward(const Frame& frame) override {
    const Activation kind = activation;
    const ConstMatrix y = frame.output;
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          return before_activation(kind, y.row(r)[c], g.row(r)[c]);
        });
  }

  Activation activation = parse_activation(node.settings["type"]);
};

struct Unary final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const UnaryMath f = math;
    const ConstMatrix x = frame.inputs[0];
    fill(backend, frame.output, ET_KERNEL(size_t r, size_t c) { return f.value(x.row(r)[c]); });
  }

  void backward(const Frame& frame) override {
    const UnaryMath f = math;
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix y = frame.output;
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(
        frame, 0,
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * f.slope(x.row(r)[c], y.row(r)[c]); });
  }

  UnaryMath math = parse_unary(node.settings);
};

// For each value of the output its place in an input, and the output's values sorted by that.
struct Stretch {
  const uint32_t* places = nullptr;
  const uint32_t* users = nullptr;
};

struct Binary final : LayerBase {
  Binary(Backend& owner, const Node& own) : LayerBase(owner, own), tables(owner) {}

  void forward(const Frame& frame) override {
    if (stretches.empty()) send_stretches();
    const BinaryMath f = math;
    const ConstMatrix a = frame.inputs[0];
    const ConstMatrix b = frame.inputs[1];
    const uint32_t* in_a = stretches[0].places;
    const uint32_t* in_b = stretches[1].places;
    fill(
        backend, frame.output,
        ET_KERNEL(size_t r, size_t c) { return f.value(a.row(r)[in_a[c]], b.row(r)[in_b[c]]); });
  }

  void backward(const Frame& frame) override {
    const BinaryMath f = math;
    const ConstMatrix a = frame.inputs[0];
    const ConstMatrix b = frame.inputs[1];
    const ConstMatrix g = frame.output_gradient;
    const uint32_t* in_a = stretches[0].places;
    const uint32_t* in_b = stretches[1].places;
    for (size_t input = 0; input < 2; ++input) {
      const uint32_t* users = stretches[input].users;
      const size_t uses = g.cols / frame.inputs[input].cols;
      fill_gradient(
          frame, input, ET_KERNEL(size_t r, size_t place) {
            float sum = 0;
            for (size_t i = place * uses; i < (place + 1) * uses; ++i) {
              const size_t c = users[i];
              const float y = b.row(r)[in_b[c]];
              sum += g.row(r)[c] * (input == 0 ? f.by_a(y) : f.by_b(a.row(r)[in_a[c]], y));
            }
            return sum;
          });
    }
  }

  void send_stretches() {
    std::vector<Stretch> sent;
    for (const Shape& input : node.input_shapes) {
      const std::vector<uint32_t> places = stretched_places(input, node.shape);
      std::vector<uint32_t> users(places.size());
      std::iota(users.begin(), users.end(), 0);
      std::stable_sort(users.begin(), users.end(),
                       [&](uint32_t i, uint32_t j) { return places[i] < places[j]; });
      sent.push_back({tables.put<uint32_t>(places), tables.put<uint32_t>(users)});
    }
    tables.send();
    stretches = std::move(sent);
  }

  BinaryMath math = parse_binary(node.settings);
  Parcel tables;
  std::vector<Stretch> stretches;
};

struct MultiplyAdd final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix y = frame.inputs[1];
    const ConstMatrix z = frame.inputs[2];
    fill(
        backend, frame.output,
        ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * y.row(r)[c] + z.row(r)[c]; });
  }

  void backward(const Frame& frame) override {
    const ConstMatrix g = frame.output_gradient;
    for (size_t i = 0; i < 3; ++i) {
      const ConstMatrix other = frame.inputs[i == 0 ? 1 : 0];
      fill_gradient(
          frame, i,
          ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * (i < 2 ? other.row(r)[c] : 1); });
    }
  }
};

struct Bias final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const float* bias = frame.parameters[0].data;
    fill(backend, frame.output, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] + bias[c]; });
  }

  void backward(const Frame& frame) override {
    const ConstMatrix g = frame.output_gradient;
    const auto gradient = ET_KERNEL(size_t r, size_t c) { return g.row(r)[c]; };
    sum_columns(g.rows, g.cols, gradient, frame.parameter_gradients[0].data);
    fill_gradient(frame, 0, gradient);
  }
};

struct Dropping final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override { mask(frame, frame.inputs[0], frame.output, false); }

  void backward(const Frame& frame) override {
    const InputGradient& input = frame.input_gradients[0];
    mask(frame, frame.output_gradient, input.matrix, input.accumulate);
  }

  void mask(const Frame& frame, ConstMatrix in, Matrix out, bool accumulate) {
    const DropoutMath math(frame.training ? rate : 0);
    const uint64_t stream = frame.stream;
    const uint64_t first_row = frame.first_row;
    const auto kept = ET_KERNEL(size_t r, size_t c) {
      return in.row(r)[c] * math.factor(substream(stream, first_row + r), static_cast<uint32_t>(c));
    };
    fill(backend, out, kept, accumulate);
  }

  float rate = static_cast<float>(node.settings["rate"].number());
};

// PReLU, or with a second input Dice.
struct Gated final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const bool dice = frame.inputs.size() == 2;
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix z = frame.inputs.back();
    const Matrix p = saved(x.rows, x.cols);
    const float* alpha = frame.parameters[0].data;
    fill(
        backend, frame.output, ET_KERNEL(size_t r, size_t c) {
          const float positive = x.row(r)[c] > 0 ? 1 : 0;
          p.row(r)[c] = dice ? sigmoid(z.row(r)[c]) : positive;
          return x.row(r)[c] * gated_slope(p.row(r)[c], alpha[c]);
        });
  }

  void backward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    const ConstMatrix p = saved(x.rows, x.cols);
    const float* alpha = frame.parameters[0].data;
    const auto by_alpha = ET_KERNEL(size_t r, size_t c) {
      return g.row(r)[c] * x.row(r)[c] * (1 - p.row(r)[c]);
    };
    sum_columns(x.rows, x.cols, by_alpha, frame.parameter_gradients[0].data);
    fill_gradient(
        frame, 0,
        ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * gated_slope(p.row(r)[c], alpha[c]); });
    if (frame.inputs.size() == 1) return;
    fill_gradient(
        frame, 1, ET_KERNEL(size_t r, size_t c) {
          return before_activation(Activation::sigmoid, p.row(r)[c],
                                   g.row(r)[c] * x.row(r)[c] * (1 - alpha[c]));
        });
  }
};

// Concat and reshape.
struct Joining final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    for (size_t i = 0; i < frame.inputs.size(); ++i)
      copy(frame.inputs[i], share(frame, frame.output, i), false);
  }

  void backward(const Frame& frame) override {
    for (size_t i = 0; i < frame.inputs.size(); ++i) {
      const InputGradient& input = frame.input_gradients[i];
      if (input.wanted())
        copy(share(frame, frame.output_gradient, i), input.matrix, input.accumulate);
    }
  }

  Matrix share(const Frame& frame, Matrix whole, size_t input) const {
    const size_t first = node.layer->column_of_input(input).value_or(0);
    return whole.col_range(first, first + frame.inputs[input].cols);
  }
};

struct Slice final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    copy(frame.inputs[0].col_range(begin, begin + frame.output.cols), frame.output, false);
  }

  void backward(const Frame& frame) override {
    const size_t first = begin;
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(
        frame, 0,
        ET_KERNEL(size_t r, size_t c) { return c - first < g.cols ? g.row(r)[c - first] : 0.0F; });
  }

  size_t begin = node.settings["begin"].integer() * (node.shape.width() / node.shape.dims[0]);
};

}  // namespace

DeviceLayers pointwise_layers() {
  DeviceLayers layers = {{"relu", make<Activating>}, {"sigmoid", make<Activating>},
                         {"bias", make<Bias>},       {"dropout", make<Dropping>},
                         {"prelu", make<Gated>},     {"dice", make<Gated>},
                         {"concat", make<Joining>},  {"reshape", make<Joining>},
                         {"slice", make<Slice>},     {"multiply_add", make<MultiplyAdd>}};
  for (const char* type : {"affine", "elu", "tanh", "exp", "log", "sqrt", "abs"})
    layers[type] = make<Unary>;
  for (const char* type : {"add", "subtract", "multiply", "divide"}) layers[type] = make<Binary>;
  return layers;
}

}  // namespace embertide
