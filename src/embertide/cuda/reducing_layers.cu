// Layers that sum or normalise: over a batch, over a row, or over a sample's ragged rows.

#include "embertide/cuda/layer_base.h"

namespace embertide {
namespace {

struct BatchNorm final : LayerBase {
  enum Row : uint8_t { mean, variance, level, tilt, rows };

  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const Matrix s = saved(rows, x.cols);
    if (by_batch(frame)) {
      const float share = 1 / static_cast<float>(x.rows);
      sum_columns(
          x.rows, x.cols, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * share; },
          s.row(mean));
      const auto square = ET_KERNEL(size_t r, size_t c) {
        const float distance = x.row(r)[c] - s.row(mean)[c];
        return distance * distance * share;
      };
      sum_columns(x.rows, x.cols, square, s.row(variance));
    } else {
      copy(frame.parameters[0], s.row_range(mean, mean + 1), false);
      copy(frame.parameters[1], s.row_range(variance, variance + 1), false);
    }
    const float eps = least_variance;
    const float* weight = affine(frame) ? frame.parameters[2].data : nullptr;
    const float* bias = affine(frame) ? frame.parameters[3].data : nullptr;
    fill(
        backend, frame.output, ET_KERNEL(size_t r, size_t c) {
          const float z = (x.row(r)[c] - s.row(mean)[c]) / ::sqrtf(s.row(variance)[c] + eps);
          return weight != nullptr ? z * weight[c] + bias[c] : z;
        });
  }

  void backward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    const Matrix s = saved(rows, x.cols);
    const float eps = least_variance;
    const auto standard = ET_KERNEL(size_t r, size_t c) {
      return g.row(r)[c] * (x.row(r)[c] - s.row(mean)[c]) / ::sqrtf(s.row(variance)[c] + eps);
    };
    float* levels = affine(frame) ? frame.parameter_gradients[3].data : s.row(level);
    float* tilts = affine(frame) ? frame.parameter_gradients[2].data : s.row(tilt);
    sum_columns(x.rows, x.cols, ET_KERNEL(size_t r, size_t c) { return g.row(r)[c]; }, levels);
    sum_columns(x.rows, x.cols, standard, tilts);
    const auto count = static_cast<float>(x.rows);
    for (const Row row : {mean, variance}) {
      const float pace = momentum;
      const float unbiased = row == variance && by_batch(frame) ? count / (count - 1) : 1;
      const float* running = frame.parameters[row].data;
      fill(
          backend, frame.parameter_gradients[row],
          ET_KERNEL(size_t, size_t c) { return pace * (s.row(row)[c] * unbiased - running[c]); });
    }
    const float share = by_batch(frame) ? 1 / count : 0;
    const float* weight = affine(frame) ? frame.parameters[2].data : nullptr;
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          const float scale = 1 / ::sqrtf(s.row(variance)[c] + eps);
          const float z = (x.row(r)[c] - s.row(mean)[c]) * scale;
          return (weight != nullptr ? weight[c] : 1) * scale *
                 (g.row(r)[c] - share * (levels[c] + z * tilts[c]));
        });
  }

  static bool affine(const Frame& frame) { return frame.parameters.size() > 2; }
  static bool by_batch(const Frame& frame) { return frame.training && frame.output.rows > 1; }

  float least_variance = norm_eps(node.settings);
  float momentum = static_cast<float>(node.settings.get("momentum", 0.1).number());
};

// A saved row has these numbers.
struct Moments {
  enum Column : uint8_t { mean, variance, level, tilt, columns };

  Matrix saved;
  float eps;

  Matrix column(Column which) const { return saved.col_range(which, which + 1U); }
  ET_INLINE float scale(size_t r) const { return 1 / ::sqrtf(saved.row(r)[variance] + eps); }
  ET_INLINE float standard(size_t r, float x) const { return (x - saved.row(r)[mean]) * scale(r); }
};

struct LayerNorm final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const Moments m = {saved(x.rows, Moments::columns), eps};
    const float share = 1 / static_cast<float>(x.cols);
    sum_rows(
        x.cols, ET_KERNEL(size_t r, size_t c) { return x.row(r)[c] * share; },
        m.column(Moments::mean));
    const auto square = ET_KERNEL(size_t r, size_t c) {
      const float distance = x.row(r)[c] - m.saved.row(r)[Moments::mean];
      return distance * distance * share;
    };
    sum_rows(x.cols, square, m.column(Moments::variance));
    const float* weight = frame.parameters[0].data;
    const float* bias = frame.parameters[1].data;
    fill(
        backend, frame.output,
        ET_KERNEL(size_t r, size_t c) { return m.standard(r, x.row(r)[c]) * weight[c] + bias[c]; });
  }

  void backward(const Frame& frame) override {
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    const Moments m = {saved(x.rows, Moments::columns), eps};
    const float* weight = frame.parameters[0].data;
    const float share = 1 / static_cast<float>(x.cols);
    for (const bool tilted : {false, true}) {
      const auto term = ET_KERNEL(size_t r, size_t c) {
        return g.row(r)[c] * (tilted ? m.standard(r, x.row(r)[c]) : 1);
      };
      sum_columns(x.rows, x.cols, term, frame.parameter_gradients[tilted ? 0 : 1].data);
      sum_rows(
          x.cols, ET_KERNEL(size_t r, size_t c) { return term(r, c) * weight[c] * share; },
          m.column(tilted ? Moments::tilt : Moments::level));
    }
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          const float* own = m.saved.row(r);
          return m.scale(r) * (g.row(r)[c] * weight[c] - own[Moments::level] -
                               m.standard(r, x.row(r)[c]) * own[Moments::tilt]);
        });
  }

  float eps = norm_eps(node.settings);
};

struct Softmax final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const size_t size = node.shape.dims.back();
    const ConstMatrix x = frame.inputs[0];
    const Matrix y = frame.output;
    launch(
        backend, y.rows * y.cols / size, ET_KERNEL(size_t item) {
          const size_t r = item * size / y.cols;
          const size_t c = item * size % y.cols;
          softmax(x.row(r) + c, 1, size, y.row(r) + c);
        });
  }

  void backward(const Frame& frame) override {
    const size_t size = node.shape.dims.back();
    const ConstMatrix y = frame.output;
    const Matrix g = frame.output_gradient;
    launch(
        backend, y.rows * y.cols / size, ET_KERNEL(size_t item) {
          const size_t r = item * size / y.cols;
          const size_t c = item * size % y.cols;
          softmax_gradient(y.row(r) + c, size, g.row(r) + c);
        });
    copy(g, frame.input_gradients[0].matrix, frame.input_gradients[0].accumulate);
  }
};

// The values that a reduction joins are `count`, and `inner` apart.
struct Axis {
  size_t count = 1;
  size_t inner = 1;
  bool largest = false;
  float factor = 1;

  ET_INLINE size_t first(size_t out) const { return out / inner * inner * count + out % inner; }
  // Of the first of the largest.
  ET_INLINE size_t place(const float* x, size_t out) const {
    size_t best = first(out);
    for (size_t i = 1, at = best + inner; i < count; ++i, at += inner)
      best = x[at] > x[best] ? at : best;
    return best;
  }
};

struct Reduce final : LayerBase {
  Reduce(Backend& owner, const Node& own) : LayerBase(owner, own) {
    const std::vector<size_t>& dims = node.input_shapes[0].dims;
    const size_t which = node.settings["axis"].integer();
    const std::string mode = node.settings["mode"].text();
    axis.count = dims[which];
    for (size_t i = which + 1; i < dims.size(); ++i) axis.inner *= dims[i];
    axis.largest = mode == "max";
    if (mode == "mean") axis.factor = 1 / static_cast<float>(axis.count);
  }

  void forward(const Frame& frame) override {
    const Axis a = axis;
    const ConstMatrix x = frame.inputs[0];
    fill(
        backend, frame.output, ET_KERNEL(size_t r, size_t c) {
          if (a.largest) return x.row(r)[a.place(x.row(r), c)];
          float sum = 0;
          for (size_t i = 0; i < a.count; ++i) sum += x.row(r)[a.first(c) + i * a.inner];
          return sum * a.factor;
        });
  }

  void backward(const Frame& frame) override {
    const Axis a = axis;
    const ConstMatrix x = frame.inputs[0];
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          const size_t out = c / (a.inner * a.count) * a.inner + c % a.inner;
          return a.largest && a.place(x.row(r), out) != c ? 0.0F : g.row(r)[out] * a.factor;
        });
  }

  Axis axis;
};

// The samples of a frame whose first input is ragged.
struct Samples {
  explicit Samples(const Frame& frame)
      : offsets(frame.offsets.data()), count(frame.offsets.size() - 1) {}

  ET_ON_DEVICE size_t of_row(size_t row) const {
    return place_of(row, count, [this](size_t sample) { return offsets[sample]; });
  }
  ET_ON_DEVICE size_t length(size_t sample) const { return offsets[sample + 1] - offsets[sample]; }
  // Of one column, with each row times its weight if there are any.
  ET_ON_DEVICE float sum(size_t sample, ConstMatrix x, size_t c,
                         const float* weights = nullptr) const {
    float total = 0;
    for (size_t r = offsets[sample]; r < offsets[sample + 1]; ++r)
      total += (weights != nullptr ? weights[r] : 1) * x.row(r)[c];
    return total;
  }
  ET_ON_DEVICE float divisor(size_t sample, bool mean) const {
    return mean && length(sample) > 0 ? static_cast<float>(length(sample)) : 1;
  }

  const uint32_t* offsets;
  size_t count;
};

struct Pool final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const Samples samples(frame);
    const bool mean = averages;
    const ConstMatrix x = frame.inputs[0];
    fill(
        backend, frame.output,
        ET_KERNEL(size_t s, size_t c) { return samples.sum(s, x, c) / samples.divisor(s, mean); });
  }

  void backward(const Frame& frame) override {
    const Samples samples(frame);
    const bool mean = averages;
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(
        frame, 0, ET_KERNEL(size_t r, size_t c) {
          const size_t sample = samples.of_row(r);
          return g.row(sample)[c] / samples.divisor(sample, mean);
        });
  }

  bool averages = node.settings["mode"].text() == "mean";
};

struct Repeat final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const Samples samples(frame);
    const ConstMatrix x = frame.inputs[1];
    fill(
        backend, frame.output,
        ET_KERNEL(size_t r, size_t c) { return x.row(samples.of_row(r))[c]; });
  }

  void backward(const Frame& frame) override {
    const Samples samples(frame);
    const ConstMatrix g = frame.output_gradient;
    fill_gradient(frame, 1, ET_KERNEL(size_t s, size_t c) { return samples.sum(s, g, c); });
  }
};

// It saves the rows' weights, and has room after them for their gradients.
struct Attention final : LayerBase {
  using LayerBase::LayerBase;

  void forward(const Frame& frame) override {
    const Samples samples(frame);
    const ConstMatrix scores = frame.inputs[0];
    const ConstMatrix values = frame.inputs[1];
    float* weights = saved(2, scores.rows).data;
    if (normalises) {
      launch(
          backend, samples.count, ET_KERNEL(size_t s) {
            softmax(scores.row(samples.offsets[s]), scores.stride, samples.length(s),
                    weights + samples.offsets[s]);
          });
    } else {
      copy(scores, packed_matrix(weights, scores.rows, 1), false);
    }
    fill(
        backend, frame.output,
        ET_KERNEL(size_t s, size_t c) { return samples.sum(s, values, c, weights); });
  }

  void backward(const Frame& frame) override {
    const Samples samples(frame);
    const ConstMatrix values = frame.inputs[1];
    const ConstMatrix g = frame.output_gradient;
    const float* weights = saved(2, values.rows).data;
    const Matrix slopes = packed_matrix(saved(2, values.rows).row(1), values.rows, 1);
    if (const InputGradient& scores = frame.input_gradients[0]; scores.wanted()) {
      sum_rows(
          g.cols,
          ET_KERNEL(size_t r, size_t c) { return values.row(r)[c] * g.row(samples.of_row(r))[c]; },
          slopes);
      launch(
          backend, normalises ? samples.count : 0, ET_KERNEL(size_t s) {
            softmax_gradient(weights + samples.offsets[s], samples.length(s),
                             slopes.row(samples.offsets[s]));
          });
      copy(slopes, scores.matrix, scores.accumulate);
    }
    fill_gradient(
        frame, 1,
        ET_KERNEL(size_t r, size_t c) { return weights[r] * g.row(samples.of_row(r))[c]; });
  }

  bool normalises = node.settings.get("softmax", true).boolean();
};

}  // namespace

DeviceLayers reducing_layers() {
  return {{"batch_norm", make<BatchNorm>},
          {"layer_norm", make<LayerNorm>},
          {"softmax", make<Softmax>},
          {"reduce", make<Reduce>},
          {"pool", make<Pool>},
          {"repeat", make<Repeat>},
          {"attention", make<Attention>}};
}

}  // namespace embertide
