#pragma once

#include <map>

#include "embertide/compute/device_memory.h"
#include "embertide/cuda/launch.h"
#include "embertide/nn/graph.h"

namespace embertide {

// One of the partial sums of a row, or of a column. Neighbouring threads read neighbouring values.
template <typename Value>
struct PartialSum {
  Value value;
  size_t length;  // of what is summed
  size_t parts;
  bool of_row;

  ET_ON_DEVICE float operator()(size_t r, size_t c) const {
    float sum = 0;
    for (size_t i = of_row ? c : r; i < length; i += parts)
      sum += of_row ? value(r, i) : value(i, c);
    return sum;
  }
};

// Sums run in an order that the shapes settle, so they repeat exactly.
class LayerBase : public DeviceLayer {
 public:
  LayerBase(Backend& owner, const Node& own_node)
      : backend(owner), node(own_node), saved_(owner), partial_(owner) {}

  // The layer's own values, from forward to backward if it asks for as many.
  Matrix saved(size_t rows, size_t cols) {
    return packed_matrix(saved_.floats(rows * cols), rows, cols);
  }

  template <typename Value>
  void fill_gradient(const Frame& frame, size_t input, const Value& value) {
    const InputGradient& target = frame.input_gradients[input];
    if (target.wanted()) fill(backend, target.matrix, value, target.accumulate);
  }
  // out[c] = the sum of value(r, c) over the `rows`.
  template <typename Value>
  void sum_columns(size_t rows, size_t cols, const Value& value, float* out) {
    const Matrix partial = packed_matrix(partial_.floats(column_parts * cols), column_parts, cols);
    fill(backend, partial, PartialSum<Value>{value, rows, column_parts, false});
    add_up(partial, packed_matrix(out, 1, cols), false);
  }
  // The one column of `out` becomes the sum of value(r, c) over the `cols`.
  template <typename Value>
  void sum_rows(size_t cols, const Value& value, Matrix out) {
    const Matrix partial =
        packed_matrix(partial_.floats(out.rows * row_parts), out.rows, row_parts);
    fill(backend, partial, PartialSum<Value>{value, cols, row_parts, true});
    add_up(partial, out, true);
  }
  void add_up(ConstMatrix partial, Matrix out, bool of_row);
  void copy(ConstMatrix in, Matrix out, bool accumulate);

  static constexpr size_t column_parts = 128;
  static constexpr size_t row_parts = 32;

  Backend& backend;
  const Node& node;

 private:
  DeviceMemory saved_;
  DeviceMemory partial_;
};

using DeviceLayerFactory = std::unique_ptr<DeviceLayer>(Backend&, const Node&);
using DeviceLayers = std::map<std::string, DeviceLayerFactory*>;  // by type

template <typename Kind>
std::unique_ptr<DeviceLayer> make(Backend& backend, const Node& node) {
  return std::make_unique<Kind>(backend, node);
}

// The layers are those of nn/layers, which describes each.
DeviceLayers pointwise_layers();
DeviceLayers product_layers();
DeviceLayers reducing_layers();

}  // namespace embertide
