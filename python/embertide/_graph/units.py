"""Lets a network learn a regression label at a scale of 1, and give it in its own units."""

import itertools
from typing import Any

from .._base.messages import note
from .layers import ACTIVATIONS, FUNCTIONS, Layers
from .tensor import Tensor

MARK = "scales_label"  # of the layers that are added here

_SETTING = {*ACTIVATIONS, *FUNCTIONS, "softmax", "affine"}
_PASSING = {"reshape", "slice", "dropout", "add", "subtract", "multiply", "divide", "multiply_add"}


def in_units(graph: Layers, x: Tensor, labels: list[dict[str, Any]], widths: list[int]) -> Tensor:
    """They are plain layers, so every reader of the model gives the same scores."""
    layers = {layer["name"]: layer for layer in graph._layers}
    starts = [sum(widths[:i]) for i in range(len(widths))]
    scaled = {}
    for label, start in zip(labels, starts, strict=True):
        if "std" in label and not _has_range(graph, layers, x.name, start):
            scaled[start] = label["std"], label["mean"]
        elif "std" in label and not (0.01 < label["std"] < 100 and abs(label["mean"]) < 100):
            note(
                "the graph sets the range of its output for %r, so that must reach about %.3g by "
                "itself; an output without an activation or a factor is scaled to fit",
                label["name"],
                abs(label["mean"]) + label["std"],
            )
    if not scaled:
        return x
    x = x if len(x.dims) == 1 else graph.reshape(x, [-1])
    cuts = sorted({0, x.width, *scaled, *(start + 1 for start in scaled)})
    parts = []
    for begin, end in itertools.pairwise(cuts):
        part = x if end - begin == x.width else graph.slice(x, begin, end)
        parts.append(graph.affine(part, *scaled[begin]) if begin in scaled else part)
    x = graph.concat(parts) if len(parts) > 1 else parts[0]
    for layer in graph._layers[len(layers) :]:
        layer[MARK] = True
    return x


def loss_unit(labels: list[dict[str, Any]]) -> float:
    """What turns the engine's loss into a lone label's units. Several have none in common."""
    return float(labels[0].get("std", 1)) ** 2 if len(labels) == 1 else 1.0


def _has_range(graph: Layers, layers: dict[str, dict[str, Any]], name: str, place: int) -> bool:
    """Whether the author has bounded or scaled this value of a row, as by `sigmoid * 4 + 1`."""
    layer = layers.get(name, {"type": "input"})
    if layer["type"] == "concat":
        for each in layer["inputs"]:
            if place < graph[each].width:
                return _has_range(graph, layers, each, place)
            place -= graph[each].width
    if layer["type"] in _PASSING:
        place += layer.get("begin", 0) * (graph[name].width // graph[name].dims[0])
        return all(_has_range(graph, layers, n, place % graph[n].width) for n in layer["inputs"])
    return layer["type"] in _SETTING or layer.get("activation", "none") != "none"
