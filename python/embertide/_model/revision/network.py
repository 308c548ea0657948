"""A model without its rows, in a form that can be changed."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._data.schema.schema import Schema
from ..._graph.graph import Graph, defined_graph
from ..._graph.parts import Entry
from ..._graph.units import MARK

Arrays: TypeAlias = dict[str, NDArray[np.float32]]

_CORRECTION = "rate_correction"  # the name of a last layer


@dataclass(frozen=True)
class Network:
    """`arrays` has (planes, rows, columns) for each parameter: its values, then each of their
    optimizer's states. An array that is absent, or a value that is NaN, starts as in a new model.
    """

    definition: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)
    clock: int = 0

    @classmethod
    def saved(cls, folder: str, clock: int) -> Self:
        core = _core.Model.load_network(folder)
        return cls(json.loads(core.definition()), _arrays(core, core.read_network()), clock)

    def graph(self) -> Graph:
        return defined_graph(Schema(self.definition["schema"]), self.definition)

    def with_parts(self, **parts: Any) -> Self:
        return replace(self, definition=self.definition | parts)

    def filled(self, seed: int) -> Self:
        """With every array whole."""
        core, whole = self._in_engine(seed)
        return replace(self, arrays=_arrays(core, whole))

    def packed(self, seed: int) -> NDArray[np.float32]:
        """As the engine lays the arrays out."""
        return self._in_engine(seed)[1]

    def _in_engine(self, seed: int) -> tuple[_core.Model, NDArray[np.float32]]:
        store = _core.Store.create(_core.StoreOptions(seed, 1, 0, 0, ""))
        start = {"initializer": {"type": "constant", "value": 0}}
        start["optimizer"] = self.definition["optimizer"]
        tables = [{"name": t["name"], "dim": t["dim"]} | start for t in self.definition["tables"]]
        core = _core.Model.create(json.dumps(self.definition | {"tables": tables}), store)
        whole = core.read_network()
        for name, planes in _planes(core, whole).items():
            for plane, own in zip(planes, self.arrays.get(name, ()), strict=False):
                np.copyto(plane, own, where=~np.isnan(own))
        return core, whole

    def shift(self) -> float:
        """What has been added to the logit since the model was made, for other negative rates."""
        return float(sum(x["shift"] for x in self.definition["layers"] if _corrects(x)))

    def shifted(self, shift: float) -> Self:
        """With this in place of `shift()`."""
        layers = [each for each in self.definition["layers"] if not _corrects(each)]
        last = max(i for i, each in enumerate(layers) if each["type"] != "output")
        if not math.isclose(shift, 0, abs_tol=1e-9):
            layer = {"type": "affine", "name": _CORRECTION, "inputs": [layers[last]["name"]]}
            layers.insert(last + 1, layer | {"scale": 1.0, "shift": shift, MARK: True})
        return self.with_parts(layers=layers)

    def replaced_by(self, definition: dict[str, Any]) -> tuple[Self, bool]:
        """Another network, with the weights of each layer that computes what one of these does.

        Also returns whether that is every layer. If not, the optimizer starts anew.
        """
        known: dict[str, int] = {}
        own, other = _meanings(self.shifted(0).definition, known), _meanings(definition, known)
        same = {name for name, meaning in other.items() if own.get(name) == meaning}
        arrays = {name: x for name, x in self.arrays.items() if name.rpartition(".")[0] in same}
        if [*own.values()][-1] == [*other.values()][-1] and len(arrays) == len(self.arrays):
            return type(self)(definition, arrays, self.clock).shifted(self.shift()), True
        return type(self)(definition, {name: x[:1] for name, x in arrays.items()}), False


def _corrects(layer: Entry) -> bool:
    return layer["name"] == _CORRECTION and MARK in layer


def _planes(core: _core.Model, whole: NDArray[np.float32]) -> dict[str, list[NDArray[np.float32]]]:
    (places, count), trained = core.weight_layout(), core.trained_count()
    found = {}
    for name, (offset, rows, columns) in places.items():
        states = range(count + offset, len(whole), trained) if offset < trained else ()
        found[name] = [whole[i : i + rows * columns].reshape(rows, -1) for i in (offset, *states)]
    return found


def _arrays(core: _core.Model, whole: NDArray[np.float32]) -> Arrays:
    return {name: np.stack(planes) for name, planes in _planes(core, whole).items()}


def _meanings(definition: dict[str, Any], known: dict[str, int]) -> dict[str, int]:
    """A number for each tensor, the same where the way to it is. Dropout does not count."""
    found: dict[str, int] = {}
    for each in definition["inputs"] + definition["layers"]:
        inputs = [found[name] for name in each.get("inputs", ())]
        if each["type"] == "dropout":
            found[each["name"]] = inputs[0]
        elif each["type"] != "output":
            text = json.dumps(each | {"name": None, "inputs": inputs}, sort_keys=True)
            found[each["name"]] = known.setdefault(text, len(known))
    return found
