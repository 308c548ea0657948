"""The tables, inputs, layers and outputs of a graph, as a model's definition holds them."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .. import _core
from .._base.arguments import one_of, text, whole
from .._base.messages import listed
from .._data.formats.split import natural_order
from .._data.schema.description import Description
from .._data.schema.tasks import task_of
from .._tables.initializers import Initializer, Normal
from .._tables.settings import as_json
from .tensor import Tensor

Entry: TypeAlias = dict[str, Any]  # docs/formats.md has their members

ROW_INITIALIZER = Normal(std=0.01)


class Parts:
    """What is behind a `Graph`. `make_tensor` takes a `Tensor`'s members, but for the graph."""

    def __init__(self, schema: Description, make_tensor: Callable[..., Tensor]) -> None:
        self._make_tensor = make_tensor
        self.tasks = [task_of(each) for each in schema.labels]
        self.dense: dict[str, Entry] = {each["name"]: each for each in schema.dense}
        self.sparse: dict[str, Entry] = {each["name"]: each for each in schema.sparse}
        self.tables: dict[str, Entry] = {}
        self.inputs: list[Entry] = []
        self.layers: list[Entry] = []
        self.tensors: dict[str, Tensor] = {}
        self.weights: dict[str, int] = {}  # how many each layer trains
        self.output: Tensor | None = None  # the one that the labels train
        self.named: dict[str, Tensor] = {}  # the others

    @property
    def output_width(self) -> int:
        return sum(task.width for task in self.tasks)

    def owns(self, x: object) -> bool:
        return isinstance(x, Tensor) and self.tensors.get(x.name) is x

    def fresh_name(self, kind: str, name: str | None) -> str:
        if name is None:
            names = (f"{kind}{i}" for i in range(len(self.tensors) + 1))
            return next(each for each in names if each not in self.tensors)
        if text("name", name) in self.tensors:
            raise ValueError(f"the name {name!r} is used twice")
        return name

    def table_for(self, feature: str, dim: int, suffix: str | None, start: Initializer) -> str:
        """The name of a feature's table, which is added if it is new."""
        name: str = self.sparse[feature].get("table", feature)
        sharing = [each for each in self.sparse.values() if each.get("table", each["name"]) == name]
        given = set() if suffix else {each["dim"] for each in sharing if "dim" in each}
        name += f".{text('own_tables', suffix)}" if suffix else ""
        table = {"name": name, "dim": max(given, default=whole("dim", dim, 1, 65536))}
        known = self.tables.setdefault(name, table | {"initializer": as_json(start)})
        if len(dims := given | {table["dim"], known["dim"]}) > 1:
            raise ValueError(f"table {name!r} is given the dims {sorted(dims)}, but can have one")
        return name

    def add_dense(self, name: str | None, features: Sequence[str] | None) -> Tensor:
        features = chosen("dense", features, self.dense)
        width = sum(self.dense[each]["width"] for each in features)
        return self._add_input("dense", name, width, features=features)

    def add_bags(self, name: str | None, fields: list[Entry]) -> Tensor:
        chosen("sparse", [field["feature"] for field in fields], self.sparse)
        width = sum(self.tables[field["table"]]["dim"] for field in fields)
        return self._add_input("bags", name, width, fields=fields)

    def add_sequence(self, name: str | None, feature: str, table: str, weighted: object) -> Tensor:
        chosen("sparse", [feature], self.sparse)
        settings = {"feature": feature, "table": table, "weighted": bool(weighted)}
        return self._add_input("sequence", name, self.tables[table]["dim"], feature, **settings)

    def add_targets(self, name: str) -> Tensor:
        """What a `Catalogue` tells a softmax over the batch."""
        return self._add_input("targets", name, _core.Catalogue.target_width)

    def _add_input(
        self, kind: str, name: str | None, width: int, ragged: str = "", /, **settings: Any
    ) -> Tensor:
        name = self.fresh_name(kind, name)
        self.inputs.append({"type": kind, "name": name, **settings})
        return self.tensors.setdefault(name, self._make_tensor(name, (width,), ragged))

    def add_layer(
        self, kind: str, inputs: Sequence[Tensor], name: str | None, settings: Entry
    ) -> Tensor:
        """The engine checks it, and gives its shape."""
        name = self.fresh_name(kind, name)
        for each in inputs:
            if not self.owns(each):
                raise TypeError(f"layer {name!r} takes tensors of its own graph, not {each!r}")
        layer = {"type": kind, "name": name, "inputs": [each.name for each in inputs], **settings}
        try:
            shapes = [(each.ragged, list(each.dims)) for each in inputs]
            (ragged, dims), self.weights[name] = _core.describe_layer(json.dumps(layer), shapes)
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from None
        self.layers.append(layer)
        return self.tensors.setdefault(name, self._make_tensor(name, tuple(dims), ragged))

    def leading_to(self, x: Tensor) -> set[str]:
        return ancestry(x.name, self.layers)

    def stored(self) -> dict[str, list[Entry]]:
        """Once there is an output, without what does not lead to it."""
        used = self.leading_to(self.output) if self.output else set(self.tensors)
        used |= {x.name for x in self.named.values()}
        inputs = [each for each in self.inputs if each["name"] in used]
        tables = {table for _, table in fields_of({"inputs": inputs})}
        named = [{"type": "output", "name": n, "inputs": [x.name]} for n, x in self.named.items()]
        return {
            "tables": [table for name, table in self.tables.items() if name in tables],
            "inputs": inputs,
            "layers": [layer for layer in self.layers if layer["name"] in used] + named,
        }

    def add_stored(self, stored: dict[str, Any]) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the last layer's tensor, and the named outputs."""
        for table in stored["tables"]:
            self.tables[text("a table's name", table["name"])] = {
                "name": table["name"],
                "dim": whole("dim", table["dim"], 1, 65536),
                "initializer": table.get("initializer", as_json(ROW_INITIALIZER)),
            }
        for each in stored["inputs"]:
            one_of("an input's type", each["type"], "dense", "bags", "sequence", "targets")
            if each["type"] == "dense":
                self.add_dense(each["name"], each["features"])
            elif each["type"] == "targets":
                self.add_targets(each["name"])
            elif each["type"] == "bags":
                self.add_bags(each["name"], each["fields"])
            else:
                self.add_sequence(
                    each["name"], each["feature"], each["table"], each.get("weighted")
                )
        last, named = None, {}
        for layer in map(dict, stored["layers"]):
            inputs = [self.tensors[name] for name in layer.pop("inputs")]
            kind, name = layer.pop("type"), layer.pop("name")
            if kind != "output":
                last = self.add_layer(kind, inputs, name, layer)
            elif len(inputs) != 1 or name in named:
                raise ValueError(f"the output {name!r} must be one tensor")
            else:
                named[name] = inputs[0]
        if last is None:
            raise ValueError("a graph needs a layer")
        return last, named


def ancestry(name: str, layers: Sequence[Entry]) -> set[str]:
    """The names of a tensor and of all that it follows from."""
    names = {name}
    for layer in reversed(layers):
        names.update(layer["inputs"] if layer["name"] in names else ())
    return names


def fields_of(definition: dict[str, Any]) -> list[tuple[str, str]]:
    """Each field's feature and table, in the engine's order."""
    return [
        (field["feature"], field["table"])
        for each in definition["inputs"]
        for field in each.get("fields", [each] * ("table" in each))
    ]


def chosen(role: str, features: Sequence[str] | None, known: dict[str, Entry]) -> list[str]:
    """In order of name, so that the order of a file's columns does not change the model."""
    names = sorted(known, key=natural_order) if features is None else features
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise ValueError(f"there is no {role} feature to read")
    for name in set(names) - set(known):
        raise ValueError(
            f"there is no {role} feature {name!r}; there are {listed([*known]) or 'none'}"
        )
    return names
