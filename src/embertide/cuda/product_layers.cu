// Layers made of matrix products and dot products.

#include <array>

#include "embertide/cuda/layer_base.h"

namespace embertide {
namespace {

struct Linear final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const Matrix y = frame.output;
    if (y.rows == 0) return;
    multiply({frame.inputs[0]}, {frame.parameters[0], true}, y, false);
    const Activation kind = activation;
    const float* bias = frame.parameters.size() > 1 ? frame.parameters[1].data : nullptr;
    if (bias == nullptr && kind == Activation::none) return;
    fill(
        backend, y, ET_KERNEL(size_t r, size_t c) {
          return activated(kind, y.row(r)[c] + (bias != nullptr ? bias[c] : 0));
        });
  }

  void backward(const Frame& frame) override {
    const Activation kind = activation;
    const ConstMatrix y = frame.output;
    const Matrix g = frame.output_gradient;
    // Each value is met once here, so the sum of the bias can carry it through the activation.
    const auto through = ET_KERNEL(size_t r, size_t c) {
      return g.row(r)[c] = before_activation(kind, y.row(r)[c], g.row(r)[c]);
    };
    if (frame.parameters.size() > 1) {
      sum_columns(g.rows, g.cols, through, frame.parameter_gradients[1].data);
    } else if (kind != Activation::none) {
      fill(backend, g, through);
    }
    if (g.rows == 0) {
      fill(backend, frame.parameter_gradients[0], ET_KERNEL(size_t, size_t) { return 0.0F; });
      return;
    }
    multiply({g, true}, {frame.inputs[0]}, frame.parameter_gradients[0], false);
    const InputGradient& input = frame.input_gradients[0];
    if (input.wanted()) multiply({g}, {frame.parameters[0]}, input.matrix, input.accumulate);
  }

  void multiply(const Factor& a, const Factor& b, Matrix out, bool accumulate) {
    ++backend.counts.launches;
    backend.multiply(a, b, out, accumulate);
  }

  Activation activation = parse_activation(node.settings.get("activation", "none"));
};

// A saved row has what reaches x0 as a factor, the later layers' inputs, each layer's dot
// product, and the gradient of one of those.
struct Cross final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix first = frame.inputs[0];
    for (size_t layer = 0; layer < layers; ++layer) {
      const ConstMatrix x = layer == 0 ? first : ConstMatrix(values(frame, layer));
      const Matrix dot = number(frame, layer);
      const float* weight = frame.parameters[0].row(layer);
      const float* bias = frame.parameters[1].row(layer);
      sum_rows(x.cols, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * weight[c]; }, dot);
      fill(
          backend, layer + 1 < layers ? values(frame, layer + 1) : frame.output,
          ET_KERNEL(size_t r, size_t c) {
            return first.row(r)[c] * *dot.row(r) + bias[c] + x.row(r)[c];
          });
    }
  }

  void backward(const Frame& frame) override {
    const ConstMatrix first = frame.inputs[0];
    const Matrix g = frame.output_gradient;
    const Matrix direct = values(frame, 0);
    const Matrix slope = number(frame, layers);
    for (size_t layer = layers; layer-- > 0;) {
      const ConstMatrix x = layer == 0 ? first : ConstMatrix(values(frame, layer));
      const ConstMatrix dot = number(frame, layer);
      const float* weight = frame.parameters[0].row(layer);
      const bool last = layer + 1 == layers;
      sum_rows(
          g.cols, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] * first.row(r)[c]; }, slope);
      sum_columns(
          g.rows, g.cols, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c]; },
          frame.parameter_gradients[1].row(layer));
      sum_columns(
          g.rows, g.cols, ET_KERNEL(size_t r, size_t c) { return *slope.row(r) * x.row(r)[c]; },
          frame.parameter_gradients[0].row(layer));
      fill(
          backend, g, ET_KERNEL(size_t r, size_t c) {
            direct.row(r)[c] = (last ? 0 : direct.row(r)[c]) + *dot.row(r) * g.row(r)[c];
            return g.row(r)[c] + *slope.row(r) * weight[c];
          });
    }
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c] + direct.row(r)[c]; });
  }

  Matrix all(const Frame& frame) { return saved(frame.output.rows, layers * (width + 1) + 1); }
  Matrix values(const Frame& frame, size_t i) {
    return all(frame).col_range(i * width, (i + 1) * width);
  }
  Matrix number(const Frame& frame, size_t i) {
    return all(frame).col_range(layers * width + i, layers * width + i + 1);
  }

  size_t layers = node.settings["layers"].integer();
  size_t width = node.shape.width();
};

// A matrix within each row: value (i, k) is at i * down + k * across.
struct Within {
  ConstMatrix rows;
  size_t down;
  size_t across;

  ET_INLINE float at(size_t r, size_t i, size_t k) const {
    return rows.row(r)[i * down + k * across];
  }
  Within turned() const { return {rows, across, down}; }
};

struct Matmul final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    product(factor(frame, 0), factor(frame, 1), frame.inputs[0].cols / height, width,
            {frame.output});
  }

  void backward(const Frame& frame) override {
    const Within g = {frame.output_gradient, width, 1};
    const std::array<Within, 2> lefts = {g, factor(frame, 0).turned()};
    const std::array<Within, 2> rights = {factor(frame, 1).turned(), g};
    for (size_t i = 0; i < 2; ++i) {
      if (!frame.input_gradients[i].wanted()) continue;
      product(transposed[i] ? rights[i].turned() : lefts[i],
              transposed[i] ? lefts[i].turned() : rights[i], i == 0 ? width : height,
              node.input_shapes[i].dims[1], frame.input_gradients[i]);
    }
  }

  Within factor(const Frame& frame, size_t input) const {
    const Within plain = {frame.inputs[input], node.input_shapes[input].dims[1], 1};
    return transposed[input] ? plain.turned() : plain;
  }

  void product(Within a, Within b, size_t inner, size_t cols, InputGradient out) {
    const auto value = ET_KERNEL(size_t r, size_t c) {
      float sum = 0;
      for (size_t k = 0; k < inner; ++k) sum += a.at(r, c / cols, k) * b.at(r, k, c % cols);
      return sum;
    };
    fill(backend, out.matrix, value, out.accumulate);
  }

  size_t height = node.shape.dims[0];
  size_t width = node.shape.dims[1];
  std::array<bool, 2> transposed = {node.settings.get("transpose_a", false).boolean(),
                                    node.settings.get("transpose_b", false).boolean()};
};

ET_INLINE size_t pairs_below(size_t vector) { return vector * (vector - 1) / 2; }

struct DotInteraction final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const size_t count = node.input_shapes[0].dims[0];
    const size_t dim = node.input_shapes[0].dims[1];
    const Within x = {frame.inputs[0], dim, 1};
    fill(
        backend, frame.output, ET_KERNEL(size_t r, size_t c) {
          const size_t i = place_of(c, count, [](size_t vector) { return pairs_below(vector); });
          float sum = 0;
          for (size_t k = 0; k < dim; ++k) sum += x.at(r, i, k) * x.at(r, c - pairs_below(i), k);
          return sum;
        });
  }

  void backward(const Frame& frame) override {
    const size_t count = node.input_shapes[0].dims[0];
    const size_t dim = node.input_shapes[0].dims[1];
    const Within x = {frame.inputs[0], dim, 1};
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          const size_t i = c / dim;
          float sum = 0;
          for (size_t j = 0; j < count; ++j) {
            if (j != i)
              sum +=
                  g.row(r)[j < i ? pairs_below(i) + j : pairs_below(j) + i] * x.at(r, j, c % dim);
          }
          return sum;
        });
  }
};

struct Fm final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const Matrix sums = saved(x.rows, node.input_shapes[0].dims[1]);
    fill(
        backend, sums, ET_KERNEL(size_t r, size_t k) {
          float sum = 0;
          for (size_t c = k; c < x.cols; c += sums.cols) sum += x.row(r)[c];
          return sum;
        });
    const auto half_of_its_pairs = ET_KERNEL(size_t r, size_t c) {
      return x.row(r)[c] * (sums.row(r)[c % sums.cols] - x.row(r)[c]) / 2;
    };
    sum_rows(x.cols, half_of_its_pairs, frame.output);
  }

  void backward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    const ConstMatrix sums = saved(x.rows, node.input_shapes[0].dims[1]);
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          return *g.row(r) * (sums.row(r)[c % sums.cols] - x.row(r)[c]);
        });
  }
};

struct NumberVectors final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix w = frame.parameters[0];
    fill(
        backend, frame.output,
        ET_KERNEL(size_t r, size_t c) { return x.row(r)[c / w.cols] * w.data[c]; });
  }

  void backward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix w = frame.parameters[0];
    const ConstMatrix g = frame.output_gradient;
    sum_columns(
        g.rows, g.cols,
        ET_KERNEL(size_t r, size_t c) { return x.row(r)[c / w.cols] * g.row(r)[c]; },
        frame.parameter_gradients[0].data);
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          float sum = 0;
          for (size_t k = 0; k < w.cols; ++k) sum += g.row(r)[c * w.cols + k] * w.row(c)[k];
          return sum;
        });
  }
};

}  // namespace

DeviceLayers product_layers() {
  return {{"linear", make<Linear>}, {"cross", make<Cross>},
          {"matmul", make<Matmul>}, {"dot_interaction", make<DotInteraction>},
          {"fm", make<Fm>},         {"number_vectors", make<NumberVectors>}};
}

}  // namespace embertide
