#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "embertide/nn/layer.h"

namespace embertide {

struct GraphInput {
  std::string name;
  Shape shape;
  bool needs_gradient = false;
};

// A parameter's place in the network's one buffer of weights.
struct Parameter {
  ParameterSpec spec;  // named "layer.parameter"
  size_t offset = 0;

  template <typename T>
  MatrixView<T> in(T* buffer) const {
    return packed_matrix(buffer + offset, spec.rows, spec.cols);
  }
};

// An input, or a layer and the tensor that it makes.
struct Node {
  std::string name;
  Shape shape;
  bool needs_gradient = false;
  std::unique_ptr<CpuLayer> layer;  // null for an input
  Json settings;
  std::vector<size_t> inputs;
  std::vector<Shape> input_shapes;
  size_t consumers = 0;  // the layers that read it, and the named outputs that it is
  size_t first_parameter = 0;
  size_t parameter_count = 0;
};

// A tensor that callers read after a forward pass, so a plan must keep it whole until then.
struct GraphOutput {
  std::string name;  // empty for the one that is trained
  size_t node = 0;
};

// A network's structure, checked and immutable. Nodes are the inputs, then the layers, each after
// those that it reads. The last is the output that is trained, and every other node must lead to
// it, but for a named output that is a layer without weights over nodes that do.
class Graph {
 public:
  static constexpr size_t max_weights = INT32_MAX;

  // Each layer has a `name`, a `type`, `inputs` by name, and the settings of its type. One of
  // type "output" makes no node, but gives its input a name among outputs().
  Graph(const std::vector<GraphInput>& inputs, const std::vector<Json>& layers);

  const std::vector<Node>& nodes() const { return nodes_; }
  // The trained one, and then the named ones. Elsewhere an `output` is a place among these.
  const std::vector<GraphOutput>& outputs() const { return outputs_; }
  const Node& output(size_t place = 0) const { return nodes_[outputs_.at(place).node]; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  // The size of a buffer of weights, with the padding that aligns each parameter.
  size_t weight_count() const { return weight_count_; }
  // How many of them, from the first, are trained. The others are running statistics.
  size_t trained_count() const { return trained_count_; }

  // A parameter's values depend only on the seed and its name.
  void initialise(uint64_t seed, std::span<float> weights) const;

 private:
  void add(Node node);
  size_t find(const Json& name) const;
  Node build_layer(const Json& settings);
  void name_output(const Json& settings);
  void place_parameters(bool statistics);

  std::vector<Node> nodes_;
  std::map<std::string, size_t> by_name_;
  std::vector<GraphOutput> outputs_ = {{}};
  std::vector<Parameter> parameters_;
  size_t weight_count_ = 0;
  size_t trained_count_ = 0;
};

}  // namespace embertide
