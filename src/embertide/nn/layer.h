#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/buffer.h"
#include "embertide/base/json.h"
#include "embertide/base/thread_pool.h"
#include "embertide/compute/kernels.h"
#include "embertide/nn/shape.h"

namespace embertide {

struct ParameterSpec {
  std::string name;
  size_t rows = 1;
  size_t cols = 1;
  Distribution initializer;
  // A running statistic has no optimizer. In place of a gradient, its layer gives what to add to
  // it.
  bool statistic = false;
};

// Where a layer writes the gradient of one input.
struct InputGradient {
  Matrix matrix;            // no data if nothing needs it
  bool accumulate = false;  // another consumer has written it already

  bool wanted() const { return matrix.data != nullptr; }
};

// All that one layer sees of one batch. The plan owns it.
struct Frame {
  ThreadPool* threads = nullptr;
  bool training = false;
  uint64_t stream = 0;  // random numbers for this layer and step
  // The place of the output's row 0 in the global batch.
  uint64_t first_row = 0;
  // If the first input is ragged: where each sample's rows start, and the end.
  std::span<const uint32_t> offsets;

  std::vector<ConstMatrix> inputs;
  std::vector<ConstMatrix> parameters;
  Matrix output;
  Buffer<float> saved;    // the layer's own, from forward to backward
  Buffer<float> scratch;  // the layer's own, within a pass

  bool backwards = false;  // the layer's own, from pass to pass

  Matrix output_gradient;  // the layer may overwrite it
  std::vector<InputGradient> input_gradients;
  std::vector<Matrix> parameter_gradients;  // to be replaced

  // Rows in a block of work. Sums over blocks repeat exactly, since it depends on shapes alone.
  size_t block_rows() const {
    const size_t width = std::max(output.cols, inputs[0].cols);
    return std::max(ceil_div(16384, width), ceil_div(output.rows, 64));
  }
  size_t blocks() const { return ceil_div(output.rows, block_rows()); }
  void each_block(FunctionRef<void(size_t begin, size_t end)> task) const {
    threads->run_ranges(output.rows, block_rows(), task);
  }
  // For a ragged first input: calls `task` with each sample, and the range of its rows.
  void each_sample(FunctionRef<void(size_t sample, size_t first, size_t last)> task) const;
  // Runs `task` on each block with `width` zeros to add to, and returns the totals.
  const float* sum_blocks(size_t width, FunctionRef<void(size_t, size_t, float* sums)> task);
};

// A layer holds settings only, so plans on several threads can share it. Its constructor takes the
// settings and the input shapes, and throws if they do not fit.
class Layer {
 public:
  virtual ~Layer() = default;

  const Shape& shape() const { return shape_; }
  virtual std::vector<ParameterSpec> parameters() const { return {}; }
  // If the output holds this input unchanged, the column at which it starts. The plan may then
  // place the input there, and the layer finds that there is nothing to copy.
  virtual std::optional<size_t> column_of_input(size_t /*input*/) const { return std::nullopt; }
  // An input that is not read only lends its shape, and gets no gradient.
  virtual bool reads_input(size_t /*input*/) const { return true; }

  virtual void forward(Frame& frame) const = 0;
  virtual void backward(Frame& frame) const = 0;

 protected:
  explicit Layer(Shape shape) : shape_(std::move(shape)) {}

 private:
  Shape shape_;
};

// A layer's work in one plan on a device. The frame's matrices and offsets are the device's.
class DeviceLayer {
 public:
  virtual ~DeviceLayer() = default;
  virtual void forward(const Frame& frame) = 0;
  virtual void backward(const Frame& frame) = 0;
};

using LayerFactory = std::unique_ptr<Layer>(const Json& settings, std::span<const Shape> inputs);

// Builds the layer that the settings' "type" names.
LayerFactory make_layer;

// For constructors. Each throws unless the inputs fit.
void require_inputs(std::span<const Shape> inputs, size_t count);
const Shape& only_input(std::span<const Shape> inputs);
const Shape& only_flat_input(std::span<const Shape> inputs);     // with one fixed dimension
const Shape& only_vectors_input(std::span<const Shape> inputs);  // with two
const Shape& common_shape(std::span<const Shape> inputs);

float norm_eps(const Json& settings);
Activation parse_activation(const Json& name);
UnaryMath parse_unary(const Json& settings);
BinaryMath parse_binary(const Json& settings);
// For each value of a binary layer's output, its place in the input.
std::vector<uint32_t> stretched_places(const Shape& input, const Shape& output);

}  // namespace embertide
