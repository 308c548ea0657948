#pragma once

#include <map>

#include "embertide/base/buffer.h"
#include "embertide/base/function_ref.h"
#include "embertide/nn/block.h"
#include "embertide/nn/layout.h"

namespace embertide {

// The sizes that a batch gives to a graph's symbols.
struct Extents {
  size_t rows = 0;
  // For each ragged dimension, rows + 1 offsets. They are borrowed until the passes end.
  std::map<std::string, std::span<const uint32_t>> ragged;
  std::map<std::string, const uint32_t*> on_device;  // their copies, for a plan there
};

// What random layers draw from.
struct StepPlace {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t first_row = 0;  // of this batch in the global one
};

// A graph's tensors for a batch, or for a block of its samples. Each starts at the first of those.
class Tensors {
 public:
  // The layout must outlive it.
  explicit Tensors(const Layout& layout);

  // Makes it a batch, which has only the whole arrays. `memory` gives each room for its values.
  void bind(const Extents& extents, FunctionRef<float*(size_t array, size_t values)> memory);
  // Makes it a block of a batch on the host. It has room of its own for the other arrays.
  void bind(const Tensors& batch, Range samples);

  Range samples() const { return rows_[0]; }
  // Among those that the node has in the batch.
  Range rows(size_t node) const { return rows_[layout_.tensor(node).dimension]; }
  // The most that it has of any dimension.
  size_t most_rows() const;

  Matrix value(size_t node) const { return at(layout_.tensor(node).value); }
  // No data if the node needs no gradient.
  Matrix gradient(size_t node) const { return at(layout_.tensor(node).gradient); }
  Matrix output(size_t place = 0) const { return value(layout_.graph().outputs().at(place).node); }
  Matrix output_gradient() const { return gradient(layout_.graph().outputs()[0].node); }

  // Points a layer's frame at these tensors and `weights`, and its parameters' gradients at
  // `gradients`, which are laid out like those, if there are any.
  Frame& frame(size_t node, const StepPlace& place, const float* weights,
               float* gradients = nullptr);

 private:
  Range rows_of(const Layout::Array& array) const;
  Matrix at(const Layout::Place& place) const;

  const Layout& layout_;
  std::vector<Range> rows_;                         // by dimension
  std::vector<std::span<const uint32_t>> offsets_;  // the same; the samples have none
  std::vector<float*> arrays_;
  std::vector<Frame> frames_;
  std::vector<uint64_t> name_hashes_;
  Buffer<float> room_;
};

}  // namespace embertide
