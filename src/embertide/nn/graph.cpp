#include "embertide/nn/graph.h"

#include "embertide/base/error.h"
#include "embertide/base/hash.h"

namespace embertide {

Graph::Graph(const std::vector<GraphInput>& inputs, const std::vector<Json>& layers) {
  for (const GraphInput& input : inputs) {
    add({.name = input.name, .shape = input.shape, .needs_gradient = input.needs_gradient});
  }
  if (layers.empty()) invalid("a graph needs a layer");
  for (const Json& settings : layers) {
    const std::string name = settings["name"].text();
    try {
      add(build_layer(settings));
    } catch (const Error& error) {
      invalid("layer ", in_quotes(name), ": ", error.what());
    }
  }
  for (const Node& node : nodes_) {
    if (node.consumers == 0 && &node != &output()) {
      invalid(in_quotes(node.name), " does not lead to the graph's output");
    }
  }
  place_parameters(false);
  trained_count_ = weight_count_;
  place_parameters(true);
}

void Graph::place_parameters(bool statistics) {
  for (auto& [spec, offset] : parameters_) {
    if (spec.statistic != statistics) continue;
    offset = weight_count_;
    weight_count_ += round_up(spec.rows * spec.cols, 16);
    if (weight_count_ > max_weights) {
      invalid(in_quotes(spec.name), ": a network holds at most ", max_weights, " weights");
    }
  }
}

void Graph::add(Node node) {
  node.shape.width();
  if (!by_name_.emplace(node.name, nodes_.size()).second) {
    invalid("the name ", in_quotes(node.name), " is used twice");
  }
  nodes_.push_back(std::move(node));
}

Node Graph::build_layer(const Json& settings) {
  Node node = {
      .name = settings["name"].text(), .settings = settings, .first_parameter = parameters_.size()};
  for (const Json& name : settings["inputs"].items()) {
    const auto found = by_name_.find(name.text());
    if (found == by_name_.end()) invalid("nothing before it is named ", in_quotes(name.text()));
    node.inputs.push_back(found->second);
    node.input_shapes.push_back(nodes_[found->second].shape);
  }
  node.layer = make_layer(settings, node.input_shapes);
  for (size_t k = 0; k < node.inputs.size(); ++k) {
    if (!node.layer->reads_input(k)) continue;
    ++nodes_[node.inputs[k]].consumers;
    node.needs_gradient |= nodes_[node.inputs[k]].needs_gradient;
  }
  node.shape = node.layer->shape();
  for (ParameterSpec& spec : node.layer->parameters()) {
    spec.name = node.name + "." + spec.name;
    parameters_.push_back({spec});
    ++node.parameter_count;
    node.needs_gradient = true;
  }
  return node;
}

void Graph::initialise(uint64_t seed, std::span<float> weights) const {
  std::ranges::fill(weights, 0.0F);
  for (const auto& [spec, offset] : parameters_) {
    kernels().dense.draw(spec.initializer, substream(seed, hash_text(spec.name)), &weights[offset],
                         spec.rows * spec.cols);
  }
}

}  // namespace embertide
