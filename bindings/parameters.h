#pragma once

#include <nanobind/stl/pair.h>

#include <map>

#include "common.h"
#include "embertide/nn/graph.h"

namespace embertide {

using NamedArrays = std::map<std::string, Numpy<float>>;

// Copies a buffer that is laid out like the graph's weights, parameter by parameter.
inline NamedArrays parameter_copies(const Graph& graph, std::span<const float> values) {
  NamedArrays arrays;
  for (const auto& [spec, offset] : graph.parameters()) {
    Buffer<float> copy;
    copy.append(values.subspan(offset, spec.rows * spec.cols));
    arrays.emplace(spec.name, to_numpy(std::move(copy), {spec.rows, spec.cols}));
  }
  return arrays;
}

// The name of each of a graph's outputs, and the shape of its rows.
inline auto output_dims(const Graph& graph) {
  std::vector<std::pair<std::string, std::vector<size_t>>> found;
  for (const auto& [name, node] : graph.outputs()) {
    found.emplace_back(name, graph.nodes()[node].shape.dims);
  }
  return found;
}

}  // namespace embertide
