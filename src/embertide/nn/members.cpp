#include "embertide/nn/members.h"

#include <algorithm>

#include "embertide/base/error.h"

namespace embertide {
namespace {

bool is_ensemble(const Node& node) {
  return node.layer && node.settings["type"].text() == "ensemble";
}

// By node. One that only a named output reads is not among them.
std::vector<bool> leading_to_output(const std::vector<Node>& nodes) {
  std::vector<bool> leads(nodes.size());
  leads.back() = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    for (const size_t input : nodes[i].inputs) leads[input] = leads[input] || leads[i];
  }
  return leads;
}

// Names and copies the layers that each member needs for itself: the ensemble, and all after it.
class Copier {
 public:
  explicit Copier(const std::vector<Node>& nodes) : nodes_(nodes) {
    for (const Node& node : nodes) {
      copied_.push_back(is_ensemble(node) ||
                        std::ranges::any_of(node.inputs, [&](size_t i) { return copied_[i]; }));
    }
  }

  bool copies(size_t node) const { return copied_[node]; }

  Json name(size_t node, size_t member) const {
    return copied_[node] ? cat(nodes_[node].name, " of member ", member) : nodes_[node].name;
  }

  // The ensemble's copy only passes its member on.
  Json layer(size_t place, size_t member) const {
    const Node& node = nodes_[place];
    if (node.parameter_count > 0)
      invalid("layer ", in_quotes(node.name), " has weights, so it cannot follow an ensemble");
    std::vector<Json> inputs;
    inputs.reserve(node.inputs.size());
    for (const size_t input : node.inputs) inputs.push_back(name(input, member));
    const Json named = node.settings.with("name", name(place, member));
    if (!is_ensemble(node)) return named.with("inputs", Json::array(inputs));
    return named.with("type", "concat").with("inputs", Json::array({inputs[member]}));
  }

 private:
  const std::vector<Node>& nodes_;
  std::vector<bool> copied_;
};

}  // namespace

std::optional<Graph> with_members_apart(const Graph& graph) {
  const std::vector<Node>& nodes = graph.nodes();
  const auto ensemble = std::ranges::find_if(nodes, is_ensemble);
  if (ensemble == nodes.end()) return std::nullopt;
  if (std::ranges::count_if(nodes, is_ensemble) > 1) invalid("a graph can have one ensemble");
  const Copier copier(nodes);
  if (!copier.copies(nodes.size() - 1)) invalid("an ensemble must lead to the graph's output");

  const std::vector<bool> leads = leading_to_output(nodes);
  std::vector<GraphInput> inputs;
  std::vector<Json> layers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    if (!node.layer) inputs.push_back({node.name, node.shape, node.needs_gradient});
    if (node.layer && leads[i] && !copier.copies(i)) layers.push_back(node.settings);
  }
  std::vector<Json> results;
  for (size_t member = 0; member < ensemble->inputs.size(); ++member) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (leads[i] && copier.copies(i)) layers.push_back(copier.layer(i, member));
    }
    results.push_back(copier.name(nodes.size() - 1, member));
  }
  layers.push_back(Json::object(
      {{"name", "all of the members"}, {"type", "concat"}, {"inputs", Json::array(results)}}));
  return Graph(inputs, layers);
}

}  // namespace embertide
