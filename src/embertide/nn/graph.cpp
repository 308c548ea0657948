#include "embertide/nn/graph.h"

#include <algorithm>

#include "embertide/base/error.h"
#include "embertide/base/hash.h"
#include "embertide/base/memory.h"

namespace embertide {

Graph::Graph(const std::vector<GraphInput>& inputs, const std::vector<Json>& layers) {
  for (const GraphInput& input : inputs) {
    add({.name = input.name, .shape = input.shape, .needs_gradient = input.needs_gradient});
  }
  for (const Json& settings : layers) {
    const std::string name = settings["name"].text();
    try {
      settings["type"].text() == "output" ? name_output(settings) : add(build_layer(settings));
    } catch (const Error& error) {
      invalid("layer ", in_quotes(name), ": ", error.what());
    }
  }
  if (nodes_.size() == inputs.size()) invalid("a graph needs a layer");
  outputs_[0].node = nodes_.size() - 1;
  for (const GraphOutput& named : std::span(outputs_).subspan(1)) {
    Node& node = nodes_[named.node];
    // It only shows what the others have made, so training passes it over.
    const bool shows = node.layer && node.parameter_count == 0 && &node != &output();
    if (shows && node.consumers == 0) node.needs_gradient = false;
    node.consumers += shows || node.consumers > 0 || &node == &output() ? 1 : 0;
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

size_t Graph::find(const Json& name) const {
  const auto found = by_name_.find(name.text());
  if (found == by_name_.end()) invalid("nothing before it is named ", in_quotes(name.text()));
  return found->second;
}

void Graph::name_output(const Json& settings) {
  const std::vector<Json> inputs = settings["inputs"].items();
  if (inputs.size() != 1) invalid("it has ", inputs.size(), " inputs, but takes 1");
  GraphOutput named = {settings["name"].text(), find(inputs[0])};
  if (std::ranges::count(outputs_, named.name, &GraphOutput::name) > 0) {
    invalid("each output needs a name of its own");
  }
  if (const Shape& shape = nodes_[named.node].shape; !shape.ragged.empty()) {
    invalid("an output has a row for each sample, and cannot be ", shape.text());
  }
  outputs_.push_back(std::move(named));
}

Node Graph::build_layer(const Json& settings) {
  Node node = {
      .name = settings["name"].text(), .settings = settings, .first_parameter = parameters_.size()};
  for (const Json& name : settings["inputs"].items()) {
    node.inputs.push_back(find(name));
    node.input_shapes.push_back(nodes_[node.inputs.back()].shape);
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
