#pragma once

#include "embertide/nn/graph.h"

namespace embertide {

// Every family of layers, and every way of sharing a tensor: placed, read twice, and read twice by
// one.
inline constexpr const char* all_layers = R"([
  {"name": "seen", "type": "linear", "inputs": ["history"], "units": 4, "activation": "sigmoid"},
  {"name": "mean", "type": "pool", "inputs": ["seen"], "mode": "mean"},
  {"name": "sum", "type": "pool", "inputs": ["seen"], "mode": "sum"},
  {"name": "x", "type": "concat", "inputs": ["rows", "dense", "mean", "sum"]},
  {"name": "drop", "type": "dropout", "inputs": ["x"], "rate": 0.3},
  {"name": "cross", "type": "cross", "inputs": ["x"], "layers": 2},
  {"name": "cube", "type": "reshape", "inputs": ["x"], "dims": [4, 4]},
  {"name": "top", "type": "slice", "inputs": ["cube"], "begin": 0, "end": 3},
  {"name": "end", "type": "slice", "inputs": ["cube"], "begin": 2, "end": 4},
  {"name": "both", "type": "concat", "inputs": ["top", "end", "end"]},
  {"name": "flat", "type": "reshape", "inputs": ["both"], "dims": [28]},
  {"name": "soft", "type": "sigmoid", "inputs": ["flat"]},
  {"name": "one", "type": "linear", "inputs": ["x"], "units": 1, "activation": "sigmoid"},
  {"name": "wide", "type": "linear", "inputs": ["x"], "units": 19},
  {"name": "hard", "type": "relu", "inputs": ["soft"]},
  {"name": "pairs", "type": "dot_interaction", "inputs": ["cube"]},
  {"name": "fm", "type": "fm", "inputs": ["cube"]},
  {"name": "square", "type": "matmul", "inputs": ["cube", "top"], "transpose_b": true},
  {"name": "shares", "type": "softmax", "inputs": ["square"]},
  {"name": "means", "type": "reduce", "inputs": ["shares"], "mode": "mean", "axis": 0},
  {"name": "scaled", "type": "multiply", "inputs": ["means", "fm"]},
  {"name": "row", "type": "layer_norm", "inputs": ["wide"], "eps": 1},
  {"name": "column", "type": "batch_norm", "inputs": ["wide"], "eps": 1},
  {"name": "dice", "type": "dice", "inputs": ["row", "column"]},
  {"name": "fused", "type": "multiply_add", "inputs": ["dice", "row", "wide"]},
  {"name": "bent", "type": "tanh", "inputs": ["fused"]},
  {"name": "query", "type": "repeat", "inputs": ["seen", "one"]},
  {"name": "keys", "type": "multiply", "inputs": ["seen", "query"]},
  {"name": "score", "type": "reduce", "inputs": ["keys"], "mode": "sum", "axis": 0},
  {"name": "seen it", "type": "attention", "inputs": ["score", "history"]},
  {"name": "place", "type": "position", "inputs": ["seen"], "length": 4},
  {"name": "placed", "type": "add", "inputs": ["seen", "place"]},
  {"name": "so far", "type": "running_mean", "inputs": ["placed"], "decay": 0.8},
  {"name": "unit", "type": "normalize", "inputs": ["so far"], "eps": 0.1},
  {"name": "looks back", "type": "sequence_attention", "inputs": ["unit", "placed", "seen"],
   "heads": 2, "causal": true},
  {"name": "looks round", "type": "sequence_attention",
   "inputs": ["looks back", "looks back", "looks back"], "heads": 1, "causal": false},
  {"name": "last", "type": "pool", "inputs": ["looks round"], "mode": "last"},
  {"name": "vectors", "type": "number_vectors", "inputs": ["seen it"], "dim": 3},
  {"name": "shifted", "type": "bias", "inputs": ["seen it"]},
  {"name": "sizes", "type": "reduce", "inputs": ["vectors"], "mode": "sum", "axis": 0},
  {"name": "mapped", "type": "project", "inputs": ["cube"], "units": 4},
  {"name": "heads", "type": "self_attention", "inputs": ["mapped", "cube", "mapped"], "heads": 2,
   "scale": 0.5},
  {"name": "maps", "type": "compressed_interaction", "inputs": ["top", "heads"], "units": 2},
  {"name": "pooled", "type": "reduce", "inputs": ["maps"], "mode": "mean", "axis": 1},
  {"name": "all", "type": "concat", "inputs": ["drop", "cross", "hard", "one", "wide", "x", "pairs",
                                               "scaled", "bent", "shifted", "sizes", "last",
                                               "pooled"]},
  {"name": "out", "type": "linear", "inputs": ["all"], "units": 1}])";

inline Graph graph_of(const std::string& layers) {
  return {{{"rows", {"", {5}}, true}, {"dense", {"", {3}}, false}, {"history", {"h", {2}}, true}},
          Json::parse(layers).items()};
}

}  // namespace embertide
