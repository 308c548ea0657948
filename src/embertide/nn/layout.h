#pragma once

#include <string>
#include <vector>

#include "embertide/nn/graph.h"

namespace embertide {

enum class Mode : uint8_t { inference, training };

// The tensors that exist for a whole batch. The others exist for one block, on its thread.
enum class Whole : uint8_t {
  needed,  // the outputs, the inputs' gradients, and what a later pass over the blocks reads
  inputs,  // those and the inputs, so that they can be filled before the passes
  all,
};

// Where a graph's tensors lie, and the order of its passes. It is the same for every batch.
class Layout {
 public:
  static constexpr size_t none = SIZE_MAX;

  // Holds one tensor, or several side by side.
  struct Array {
    size_t dimension = 0;  // of its rows: 0 for samples, then those of ragged(). `none`: one row.
    size_t stride = 0;
    bool whole = false;
  };
  struct Place {
    size_t array = none;
    size_t column = 0;
    size_t width = 0;
  };
  struct Tensor {
    size_t dimension = 0;
    Place value, gradient, saved;
    // For each input: whether the layer adds to its gradient, since a later one has written it.
    std::vector<bool> accumulates;
    bool idle = false;  // an input, or a layer whose inputs lie where it would copy them
  };
  // The nodes that a block goes through without waiting for the others. All but the last segment
  // are followed by one node that needs the whole batch.
  struct Segment {
    size_t begin, end;
  };

  // The graph must outlive it.
  Layout(const Graph& graph, Mode mode, Whole whole);

  const Graph& graph() const { return graph_; }
  Mode mode() const { return mode_; }
  const std::vector<std::string>& ragged() const { return ragged_; }
  const std::vector<Array>& arrays() const { return arrays_; }
  const Tensor& tensor(size_t node) const { return tensors_[node]; }
  const std::vector<Segment>& segments() const { return segments_; }
  // Whether a forward pass to one of the graph's outputs runs this node.
  bool leads_to(size_t node, size_t output) const { return leads_[output][node]; }
  // The values in a row of all whole arrays, or of all others.
  size_t row_values(bool whole) const;

 private:
  size_t dimension_of(const Shape& shape);
  Place add_array(size_t dimension, size_t width, size_t stride);
  void place_tensors();
  void schedule_gradients();
  void cut_segments();
  void keep_whole(Whole whole);
  void find_leads();

  const Graph& graph_;
  Mode mode_;
  std::vector<std::string> ragged_;
  std::vector<Array> arrays_;
  std::vector<Tensor> tensors_;
  std::vector<Segment> segments_;
  std::vector<std::vector<bool>> leads_;
};

}  // namespace embertide
