"""Carries a change in a tensor's size through the layers that follow it.

An *origin* has a changed tensor's new shape. Each value is the place that it had in the old tensor,
or says that it is new. A new value must not reach an old one until training moves it. So weights
that read a `LOUD` one start at 0. A `SILENT` one is 0 itself at first, and the weights that read it
start as usual: were both 0, neither would ever get a gradient.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._graph.graph import Graph
from ..._graph.parts import Entry
from .network import Arrays, Network

Origin: TypeAlias = NDArray[np.int64]
SILENT, LOUD = -1, -2


class Rigid(Exception):
    """A layer cannot follow the change, or not without an effect on the scores."""


class _Tie(Exception):
    """A tensor is paired value by value with a changed one, so it must change alike."""

    def __init__(self, name: str, origin: Origin) -> None:
        self.name, self.origin = name, origin


@dataclass
class _Step:
    """One layer's part in a change. A rule alters `layer` and `arrays`."""

    layer: Entry
    arrays: Arrays
    origins: list[Origin]
    old_dims: list[tuple[int, ...]]
    changed: list[bool]
    tied: Origin | None

    def flat(self) -> Origin:
        return self.origins[0].ravel()

    def rows(self, input: int = 0) -> Origin:
        """The origins along the first dimension, which must be the only one that has changed."""
        origin, dims = self.origins[input], self.old_dims[input]
        _require(origin.shape[1:] == dims[1:])
        size = math.prod(dims[1:])
        table = origin.reshape(-1, size)
        first = table[:, :1]
        _require(
            (table == np.where(first < 0, first, first // size * size + np.arange(size))).all()
        )
        return np.where(first < 0, first, first // size).ravel()

    def take(self, parameter: str, axis: int, origin: Origin, loud: float = np.nan) -> None:
        """Rearranges a parameter's rows or columns. `loud` is where those of loud values start."""
        name = f"{self.layer['name']}.{parameter}"
        if name in self.arrays:
            moved = np.moveaxis(self.arrays[name], axis + 1, 1)[:, origin.clip(0)]
            moved[:, origin < 0] = np.nan
            moved[0, origin == LOUD] = loud
            self.arrays[name] = np.moveaxis(moved, 1, axis + 1)


_Rule: TypeAlias = Callable[[_Step], Origin | None]  # None for an output that has not changed
_RULES: dict[str, _Rule] = {}
_MIXING: set[str] = set()  # the types in which new values come to affect old ones
_BY_VALUE: set[str] = set()  # those that treat each value of their first input on its own


def _rule(*kinds: str, among: set[str] | None = None) -> Callable[[_Rule], _Rule]:
    def define(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        if among is not None:
            among.update(kinds)
        return rule

    return define


def _require(condition: object) -> None:
    if not condition:
        raise Rigid


def unchanged(dims: tuple[int, ...]) -> Origin:
    return np.arange(math.prod(dims)).reshape(dims)


def resized(network: Network, tensor: str, origin: Origin) -> Network:
    """With the layers after `tensor` fit for its new form, which the caller then gives it."""
    graph, ties = network.graph(), dict[str, Origin]()
    while True:
        try:
            return _carried(network, graph, {tensor: origin}, ties)
        except _Tie as tie:
            source = _free_source(network, tie.name)
            _require(source not in ties and tie.origin.ndim == 1)
            ties[source] = _loud(tie.origin)


def _free_source(network: Network, name: str) -> str:
    """The linear layer that settles a tensor's width."""
    layers = {each["name"]: each for each in network.definition["layers"]}
    while name in layers and layers[name]["type"] in _BY_VALUE:
        name = layers[name]["inputs"][0]
    _require(name in layers and layers[name]["type"] == "linear")
    return name


def _carried(
    network: Network, graph: Graph, origins: dict[str, Origin], ties: dict[str, Origin]
) -> Network:
    layers, arrays = [dict(each) for each in network.definition["layers"]], dict(network.arrays)
    heard = all((each >= 0).all() for each in origins.values())
    trained = [each for each in layers if each["type"] != "output"]
    for layer in trained:
        name, changed = layer["name"], [each in origins for each in layer["inputs"]]
        if not any(changed) and name not in ties:
            continue
        dims = [graph[each].dims for each in layer["inputs"]]
        given = [origins.get(x, unchanged(d)) for x, d in zip(layer["inputs"], dims, strict=True)]
        _require(layer["type"] in _RULES)
        _require(layer["type"] == "concat" or all(each.size for each in given))
        heard |= layer["type"] in _MIXING and any((each < 0).any() for each in given)
        step = _Step(layer, arrays, given, dims, changed, ties.get(name))
        if (origin := _RULES[layer["type"]](step)) is not None:
            origins[name] = origin
    _require(heard and trained[-1]["name"] not in origins)
    return replace(network.with_parts(layers=layers), arrays=arrays)


def _loud(origin: Origin) -> Origin:
    return np.where(origin < 0, LOUD, origin)


def _spread(rows: Origin, dims: tuple[int, ...]) -> Origin:
    """From the origins of whole rows, each of these dims, to those of their values."""
    starts = rows.reshape(-1, *[1] * len(dims))
    return np.where(starts < 0, starts, starts * math.prod(dims) + unchanged(dims))


def _products(a: Origin, b: Origin, places: Origin) -> Origin:
    """Of each value of `a` with each of `b`. `places` are those that the old pairs had."""
    a, b = a[:, None], b[None, :]
    new = np.where((a == SILENT) | (b == SILENT), SILENT, LOUD)
    return np.where((a < 0) | (b < 0), new, places[a.clip(0), b.clip(0)])


@_rule("concat")
def _concat(step: _Step) -> Origin:
    starts = np.cumsum([0, *map(math.prod, step.old_dims)])
    moved = [np.where(x < 0, x, x + at) for x, at in zip(step.origins, starts, strict=False)]
    step.layer["inputs"] = [n for n, x in zip(step.layer["inputs"], moved, strict=True) if x.size]
    _require(len({each.shape[1:] for each in moved if each.size}) == 1)
    return np.concatenate([each for each in moved if each.size])


@_rule("reshape")
def _reshape(step: _Step) -> Origin:
    rest = step.layer["dims"][1:]
    _require(step.flat().size % math.prod(rest) == 0)
    origin = step.flat().reshape(-1, *rest)
    step.layer["dims"] = list(origin.shape)
    return origin


@_rule("slice")
def _slice(step: _Step) -> None:
    rows, begin, end = step.rows(), step.layer["begin"], step.layer["end"]
    places = np.flatnonzero((rows >= begin) & (rows < end))
    _require(len(places) == end - begin == places[-1] + 1 - places[0])
    step.layer |= {"begin": int(places[0]), "end": int(places[-1]) + 1}


@_rule("tanh", "elu", "dropout", "batch_norm", "bias", "prelu", "dice", among=_BY_VALUE)
def _keeping_zeros(step: _Step) -> Origin:
    for parameter in ("weight", "bias", "mean", "variance", "alpha"):
        step.take(parameter, 1, step.flat())
    return step.origins[0]


@_rule("relu", "abs", among=_BY_VALUE)
def _flat_at_zero(step: _Step) -> Origin:
    _require(SILENT not in step.flat())
    return step.origins[0]


@_rule("sigmoid", "affine", among=_BY_VALUE)
def _moving_zeros(step: _Step) -> Origin:
    return step.origins[0] if step.layer.get("shift") == 0 else _loud(step.origins[0])


@_rule("add", "subtract", "multiply", "multiply_add")
def _paired(step: _Step) -> Origin:
    origin = step.origins[step.changed.index(True)]
    dims = step.old_dims[step.changed.index(True)]
    silent = []
    for name, own, old in zip(step.layer["inputs"], step.origins, step.old_dims, strict=True):
        if own.size != 1 or origin is own:
            _require(old == dims)
            if not np.array_equal(_loud(own), _loud(origin)):
                raise _Tie(name, origin)
        silent.append(own == SILENT)
    if step.layer["type"].startswith("multiply"):
        silent[:2] = [silent[0] | silent[1]]
    return np.where(np.all(np.broadcast_arrays(*silent), 0), SILENT, _loud(origin))


@_rule("linear", among=_MIXING)
def _linear(step: _Step) -> Origin | None:
    if step.tied is not None:
        step.layer["units"] = len(step.tied)
        step.take("weight", 0, step.tied)
        step.take("bias", 1, step.tied)
    step.take("weight", 1, step.flat(), loud=0)
    silent = step.flat() == SILENT
    if silent.any() and step.layer.get("initializer", {}).get("type") == "constant":
        step.arrays[f"{step.layer['name']}.weight"][0][:, silent] = silent.sum() ** -0.5
    return step.tied


@_rule("cross", among=_MIXING)
def _cross(step: _Step) -> Origin:
    step.take("weight", 1, step.flat(), loud=0)
    step.take("bias", 1, step.flat())
    return step.origins[0]


@_rule("number_vectors")
def _number_vectors(step: _Step) -> Origin:
    step.take("weight", 0, step.flat(), loud=0)
    return _spread(step.flat().clip(SILENT), (step.layer["dim"],))


@_rule("fm", among=_MIXING)
def _summed(step: _Step) -> None:
    _require(LOUD not in step.rows())


@_rule("reduce", among=_MIXING)
def _reduce(step: _Step) -> Origin | None:
    axis, dims = step.layer["axis"], step.old_dims[0]
    if axis > 0:
        return _spread(step.rows(), dims[1:axis] + dims[axis + 1 :])
    _require(step.layer["mode"] == "sum" and LOUD not in step.rows())
    return None


@_rule("dot_interaction")
def _dot_interaction(step: _Step) -> Origin:
    rows, count = step.rows(), step.old_dims[0][0]
    _require(len(rows) > 1)
    places = np.zeros((count, count), np.int64)
    places[np.tril_indices(count, -1)] = np.arange(count * (count - 1) // 2)
    pairs: Origin = _products(rows, rows, places + places.T)[np.tril_indices(len(rows), -1)]
    return pairs


def _pairs_of_rows(step: _Step) -> Origin:
    counts = tuple(dims[0] for dims in step.old_dims)
    return _products(step.rows(0), step.rows(1), unchanged(counts))


@_rule("matmul")
def _matmul(step: _Step) -> Origin:
    _require(step.layer["transpose_b"] and not step.layer["transpose_a"])
    _require(all(len(dims) == 2 for dims in step.old_dims))
    return _pairs_of_rows(step)


@_rule("compressed_interaction", among=_MIXING)
def _compressed_interaction(step: _Step) -> None:
    step.take("weight", 0, _pairs_of_rows(step).ravel(), loud=0)
