#pragma once

#include <optional>

#include "embertide/nn/graph.h"

namespace embertide {

// The graph that trains one with an "ensemble" layer, or none if it has no such layer.
//
// Each member goes through its own copy of the layers that follow the ensemble, and the output has
// the members' results side by side, so that each gets a loss of its own. Inputs and weights keep
// their places. It throws if a layer that follows has weights, or if there are two ensembles.
std::optional<Graph> with_members_apart(const Graph& graph);

}  // namespace embertide
