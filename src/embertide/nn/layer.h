#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/json.h"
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

// What a layer tells the graph and the plan. It holds settings only, so plans on several threads
// can share it. Its constructor takes the settings and the input shapes, and throws if they do not
// fit.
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

  // Whether a row's result in training depends on other samples. Its one block is then the batch.
  virtual bool needs_whole_batch() const { return false; }
  // Whether the plan makes the output input(0) times parameter(0) transposed before forward(),
  // and takes the output's gradient back through that product after backward().
  virtual bool follows_product() const { return false; }
  // How many values it keeps from forward() to backward() for each row of its first input. A layer
  // that needs the whole batch has one such row.
  virtual size_t saved_width() const { return 0; }
  // On the CPU, blocks have at most this many rows. Several loops then find them in the
  // first-level cache.
  virtual size_t most_rows() const { return SIZE_MAX; }
  // Numbers that its functors look up. A block has them in the memory of its own side.
  virtual std::span<const uint32_t> table() const { return {}; }

 protected:
  explicit Layer(Shape shape) : shape_(std::move(shape)) {}

 private:
  Shape shape_;
};

// A layer with its passes, as compiled for one side. Each works on one block of rows.
template <typename Block>
class LayerOn : public Layer {
 public:
  virtual void forward(const Block& block) const = 0;
  virtual void backward(const Block& block) const = 0;

 protected:
  using Layer::Layer;
};

class CpuBlock;
using CpuLayer = LayerOn<CpuBlock>;
using Shapes = std::span<const Shape>;

// Builds the layer that the settings' "type" names.
std::unique_ptr<CpuLayer> make_layer(const Json& settings, Shapes inputs);

// For constructors. Each throws unless the inputs fit.
Shapes require_inputs(Shapes inputs, size_t count);
const Shape& only_input(Shapes inputs);
const Shape& only_flat_input(Shapes inputs);     // with one fixed dimension
const Shape& only_vectors_input(Shapes inputs);  // with two
const Shape& common_shape(Shapes inputs);

float norm_eps(const Json& settings);

}  // namespace embertide
