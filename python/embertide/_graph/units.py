"""Lets a network learn a regression label at a scale of 1, and give it in its own units."""

import itertools
from typing import Any

from .._base.messages import note
from .layers import LAYER_TYPES, graph_of
from .parts import Entry, Parts
from .tensor import Tensor

MARK = "scales_label"  # of the layers that are added here


def in_units(parts: Parts, x: Tensor) -> Tensor:
    """They are plain layers, so every reader of the model gives the same scores."""
    graph, layers = graph_of(x), {layer["name"]: layer for layer in parts.layers}
    starts = itertools.accumulate((task.width for task in parts.tasks), initial=0)
    scaled = {}
    for label, start in zip((task.label for task in parts.tasks), starts, strict=False):
        if "std" in label and not _has_range(x, layers, start):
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
    pieces = []
    for begin, end in itertools.pairwise(cuts):
        piece = x if end - begin == x.width else graph.slice(x, begin, end)
        pieces.append(graph.affine(piece, *scaled[begin]) if begin in scaled else piece)
    x = graph.concat(pieces) if len(pieces) > 1 else pieces[0]
    for layer in parts.layers[len(layers) :]:
        layer[MARK] = True
    return x


def loss_unit(labels: list[dict[str, Any]]) -> float:
    """What turns the engine's loss into a lone label's units. Several have none in common."""
    return float(labels[0].get("std", 1)) ** 2 if len(labels) == 1 else 1.0


def _has_range(x: Tensor, layers: dict[str, Entry], place: int) -> bool:
    """Whether the author has bounded or scaled this value of a row, as by `sigmoid * 4 + 1`."""
    if (layer := layers.get(x.name)) is None:
        return False
    kind, inputs = LAYER_TYPES[layer["type"]], [graph_of(x)[name] for name in layer["inputs"]]
    if layer["type"] == "concat":
        for each in inputs:
            if place < each.width:
                return _has_range(each, layers, place)
            place -= each.width
    if kind.keeps_range:
        place += layer.get("begin", 0) * (x.width // x.dims[0])
        return all(_has_range(each, layers, place % each.width) for each in inputs)
    return kind.sets_range or layer.get("activation", "none") != "none"
