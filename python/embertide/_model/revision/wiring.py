"""Joins features to a trained network, and takes them out of it.

Where the layers can follow, an input changes its size, and the network becomes the one that would
have been made for the new features. Otherwise the layers keep their sizes: new features are added
to what they read through a linear layer, and zeros stand in for dropped ones.
"""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from ..._base.face import inner
from ..._data.formats.split import natural_order
from ..._graph.graph import Graph
from ..._graph.parts import Entry, ancestry, fields_of
from ..._graph.tensor import Tensor
from ..._tables.initializers import Constant
from .network import Network
from .resizing import LOUD, SILENT, Origin, Rigid, resized, unchanged

_ZERO = Constant(0)
_PER_NUMBER = {"number_vectors"}  # which would take each value of a vector for a feature
_ARRANGING = {"concat", "reshape", *_PER_NUMBER}

_Make = Callable[[Graph], Tensor]


def _features(entry: Entry) -> list[str]:
    if entry["type"] == "dense":
        return list(entry["features"])
    return [field["feature"] for field in entry.get("fields", [entry])]


def _members(entry: Entry) -> str:
    return "features" if entry["type"] == "dense" else "fields"


class Wiring:
    """The network's schema has both the features that come and those that go.

    New tables start at zeros, unless a glob in `filled` names them. `dim` is for a model's first.
    """

    def __init__(self, network: Network, seed: int, dim: int, filled: Sequence[str]) -> None:
        self.network, self._seed, self._dim = network, seed, dim
        old = {table["name"] for table in network.definition["tables"]}
        self._has_rows: Callable[[str], bool] = lambda table: (
            table in old or any(fnmatchcase(table, x) for x in filled)
        )
        self._sparse = inner(network.graph()).sparse

    @property
    def _inputs(self) -> list[Entry]:
        return list(self.network.definition["inputs"])

    def add_numbers(self, names: Sequence[str]) -> None:
        widths = {
            each["name"]: each["width"] for each in self.network.definition["schema"]["dense"]
        }
        for is_vector in (False, True):
            if some := [name for name in names if (widths[name] > 1) == is_vector]:
                for host in self._hosts("dense"):
                    self._join(host, partial(Graph.dense, features=some), LOUD, is_vector)

    def add_ids(self, names: Sequence[str]) -> None:
        for host in self._hosts("bags") if names else ():
            suffix, dim = self._tables_of(host)
            groups = defaultdict(list)
            for name in names:
                table = self._sparse[name].get("table", name) + (f".{suffix}" if suffix else "")
                groups[LOUD if self._has_rows(table) else SILENT].append(name)
            for sound, some in groups.items():
                own: dict[str, Any] = {"dim": dim, "own_tables": suffix, "initializer": _ZERO}
                self._join(host, partial(Graph.embeddings, features=some, **own), sound)

    def _tables_of(self, host: str) -> tuple[str | None, int]:
        """The suffix and the usual width of an input's tables."""
        fields = [f for x in self._inputs if x["name"] == host for f in x.get("fields", [])]
        if not fields:
            return None, self._dim
        dims = {table["name"]: table["dim"] for table in self.network.definition["tables"]}
        first = fields[0]
        stem = self._sparse[first["feature"]].get("table", first["feature"]) + "."
        plain = [x for x in fields if "dim" not in self._sparse[x["feature"]]] or fields
        dim = Counter(dims[field["table"]] for field in plain).most_common(1)[0][0]
        return first["table"].removeprefix(stem) if first["table"].startswith(stem) else None, dim

    def _hosts(self, kind: str) -> list[str]:
        """The inputs that read most features of a kind, as opposed to a chosen few."""
        flat = [each for each in self._inputs if each["type"] != "sequence"]
        groups = defaultdict(list)
        for each in [x for x in flat if x["type"] == kind] or flat:
            groups[self._tables_of(each["name"])[0]].append(each)
        hosts = []
        for group in groups.values():
            most = max(len(_features(each)) for each in group)
            hosts += [each["name"] for each in group if 2 * len(_features(each)) > most]
        tensors = inner(self.network.graph()).tensors
        return hosts or [next(name for name, x in tensors.items() if not x.ragged)]

    def _join(self, host: str, make: _Make, sound: int, is_vector: bool = False) -> None:
        graph = self.network.graph()
        new = make(graph)
        self.network = self.network.with_parts(tables=list(inner(graph).tables.values()))
        entry, readers = inner(graph).inputs[-1], self._readers(host)
        with contextlib.suppress(Rigid):
            if not (is_vector and any(each["type"] in _PER_NUMBER for each in readers)):
                self.network = self._widened(host, entry, new.width, sound)
                return
        self.network = self.network.with_parts(inputs=[*self._inputs, entry])
        while len(readers := self._readers(host)) == 1 and readers[0]["type"] in _ARRANGING:
            if not self._readers(readers[0]["name"]):
                break
            host = readers[0]["name"]

        def graft(graph: Graph) -> Tensor:
            start = _ZERO if sound == LOUD else None
            side = graph.linear(graph[new.name], graph[host].width, bias=False, initializer=start)
            return graph.add(graph[host], _shaped(graph, side, graph[host].dims))

        self.network = self._replaced(host, graft)

    def _widened(self, host: str, entry: Entry, width: int, sound: int) -> Network:
        own = next((each for each in self._inputs if each["name"] == host), None)
        if own is None or own["type"] != entry["type"]:
            network = self._replaced(host, lambda graph: graph.concat([graph[host]]))
            joined = next(x for x in network.definition["layers"] if host in x["inputs"])["name"]
            origin = np.append(unchanged(network.graph()[host].dims), [sound] * width)
            layers = (network := resized(network, joined, origin)).definition["layers"]
            next(x for x in layers if x["name"] == joined)["inputs"] = [host, entry["name"]]
            tables = self.network.definition["tables"]
            return network.with_parts(inputs=[*self._inputs, entry], tables=tables).filled(
                self._seed
            )
        names = _features(own) + _features(entry)
        order = list(range(len(names)))
        if _features(own) == sorted(_features(own), key=natural_order):
            order.sort(key=lambda place: natural_order(names[place]))
        spans = self._spans(own) + [np.full(len(each), sound) for each in self._spans(entry)]
        return self._rearranged(own, own[_members(own)] + entry[_members(own)], spans, order)

    def _rearranged(
        self, own: Entry, members: list[Any], spans: list[Origin], order: list[int]
    ) -> Network:
        network = resized(self.network, own["name"], np.concatenate([spans[i] for i in order]))
        changed = own | {_members(own): [members[i] for i in order]}
        inputs = [changed if each is own else each for each in self._inputs]
        return network.with_parts(inputs=inputs).filled(self._seed)

    def _spans(self, entry: Entry) -> list[Origin]:
        """The places of each feature's values in an input."""
        parts = inner(self.network.graph())
        if entry["type"] == "dense":
            widths = [parts.add_dense(None, [name]).width for name in entry["features"]]
        else:
            widths = [parts.tables[field["table"]]["dim"] for field in entry["fields"]]
        return np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])

    def _readers(self, name: str) -> list[Entry]:
        layers = self.network.definition["layers"]
        return [each for each in layers if name in each["inputs"] and each["type"] != "output"]

    def _replaced(self, name: str, make: _Make) -> Network:
        """The layers that read a tensor read the one that `make` adds instead."""
        graph = self.network.graph()
        first = len(inner(graph).layers)
        new, layers = make(graph).name, self.network.definition["layers"]
        place = next((i + 1 for i, x in enumerate(layers) if x["name"] == name), 0)
        later = [
            each | {"inputs": [new if x == name else x for x in each["inputs"]]}
            for each in layers[place:]
        ]
        network = self.network.with_parts(
            layers=layers[:place] + inner(graph).layers[first:] + later
        )
        return _pruned(network).filled(self._seed)

    def drop(self, names: Collection[str]) -> None:
        for each in self._inputs:
            kept = [i for i, name in enumerate(_features(each)) if name not in names]
            if 0 < len(kept) < len(_features(each)):
                self._narrow(next(x for x in self._inputs if x["name"] == each["name"]), kept)
        while going := [x for x in self._inputs if set(_features(x)) <= set(names)]:
            self._remove(self._first_unragged(going[0]["name"]), going)
        self.network = _pruned(self.network)

    def _narrow(self, own: Entry, kept: list[int]) -> None:
        name, members, spans = own["name"], own[_members(own)], self._spans(own)
        with contextlib.suppress(Rigid):
            self.network = self._rearranged(own, members, spans, kept)
            return
        runs = [
            (stays, sum(len(spans[i]) for i in places))
            for stays, places in itertools.groupby(range(len(spans)), kept.__contains__)
        ]

        def with_gaps(graph: Graph) -> Tensor:
            pieces, at = [], 0
            for stays, width in runs:
                x = graph[name]
                pieces.append(graph.slice(x, at, at + width) if stays else _zeros(graph, x, width))
                at += width * stays
            return graph.concat(pieces)

        network = self._replaced(name, with_gaps)
        changed = own | {_members(own): [members[i] for i in kept]}
        inputs = [changed if x["name"] == name else x for x in network.definition["inputs"]]
        self.network = network.with_parts(inputs=inputs)

    def _first_unragged(self, name: str) -> str:
        """The tensor itself, or one into which its rows are pooled."""
        graph = self.network.graph()
        while graph[name].ragged:
            name = self._readers(name)[0]["name"]
        return name

    def _remove(self, name: str, going: list[Entry]) -> None:
        with contextlib.suppress(Rigid):
            self.network = _pruned(resized(self.network, name, np.empty(0, np.int64)))
            return
        staying = [x["name"] for x in self._inputs if x not in going]
        if not staying:
            raise ValueError("the network would have no feature left to read")

        def zeros(graph: Graph) -> Tensor:
            x = graph[min(staying, key=lambda each: bool(graph[each].ragged))]
            x = _zeros(graph, graph.pool(x) if x.ragged else x, graph[name].width)
            return _shaped(graph, x, graph[name].dims)

        self.network = self._replaced(name, zeros)


def _shaped(graph: Graph, x: Tensor, dims: tuple[int, ...]) -> Tensor:
    return x if x.dims == dims else graph.reshape(x, dims)


def _zeros(graph: Graph, anchor: Tensor, width: int) -> Tensor:
    """Every layer needs an input. The bias can learn what the dropped values were on average."""
    return graph.linear(graph.affine(graph.slice(anchor, 0, 1), 0), width, initializer=_ZERO)


def _pruned(network: Network) -> Network:
    """Without the layers, inputs and tables that no longer lead to the output."""
    definition = network.definition
    trained = [each for each in definition["layers"] if each["type"] != "output"]
    used = ancestry(trained[-1]["name"], trained)
    inputs = [each for each in definition["inputs"] if each["name"] in used]
    tables = {table for _, table in fields_of({"inputs": inputs})}
    named = [x for x in definition["layers"] if x["type"] == "output" and x["inputs"][0] in used]
    arrays = {name: x for name, x in network.arrays.items() if name.rpartition(".")[0] in used}
    return replace(network, arrays=arrays).with_parts(
        inputs=inputs,
        layers=[each for each in trained if each["name"] in used] + named,
        tables=[each for each in definition["tables"] if each["name"] in tables],
    )
