"""A network's inputs, layers and output."""

import json
import os
from collections.abc import Sequence
from typing import Any, Self

from .._base.arguments import PathLike, one_of, text, whole
from .._base.face import inner
from .._base.messages import listed, printable
from .._base.output import replacing
from .._base.settled import Settled
from .._base.text_files import read_text
from .._data.formats.split import natural_order
from .._data.schema.schema import Schema
from .._tables.initializers import Initializer, Normal
from .._tables.settings import as_json
from .layers import Layers, Name
from .tensor import Tensor
from .units import MARK, in_units

FORMAT = "embertide-graph"
VERSION = 1
ROW_INITIALIZER = Normal(std=0.01)


class Graph(Layers, Settled):
    """A network over a schema's features. `embertide.Model(graph)` gives it weights and tables."""

    schema: Schema

    def __init__(self, schema: Schema) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a model is made from a Dataset's schema, not from {schema!r}")
        if not schema.labels:
            raise ValueError("a model needs a label; give the Dataset one")
        if not schema.dense and not schema.sparse:
            raise ValueError("the data has no feature columns, only the label and ignored ones")
        super().__init__()
        vars(self)["schema"] = schema
        self._sparse = {each["name"]: each for each in inner(schema).sparse}
        self._inputs: list[dict[str, Any]] = []
        self._tables: dict[str, dict[str, Any]] = {}
        self._output: Tensor | None = None

    @classmethod
    def _ways(cls) -> dict[str, str]:
        later = dict.fromkeys(
            ["optimizer", "table_optimizer", "tables", "lr", "learning_rate", "seed", "device"],
            "a graph is only structure, and embertide.Model(graph, ...) takes the settings",
        )
        ends = dict.fromkeys(["output", "outputs"], "call graph.output(x)")
        return super()._ways() | later | ends

    @property
    def output_width(self) -> int:
        """The values that the labels need: one each, or one for each class."""
        return sum(inner(self.schema).output_widths())

    def dense(self, features: Sequence[str] | None = None, *, name: Name = None) -> Tensor:
        """Dense features side by side. The default is all, in order of name."""
        widths = {each["name"]: each["width"] for each in inner(self.schema).dense}
        chosen = _chosen("dense", features, list(widths))
        return self._input("dense", name, sum(widths[each] for each in chosen), features=chosen)

    def embeddings(
        self,
        features: Sequence[str] | None = None,
        dim: int = 16,
        *,
        own_tables: str | None = None,
        initializer: Initializer = ROW_INITIALIZER,
        name: Name = None,
    ) -> Tensor:
        """Sparse features' pooled rows side by side. The default is all, in order of name.

        `dim` is for tables whose features give none. With `own_tables`, such as "wide", the rows
        come from further tables named `<table>.wide`, which all have this `dim`.
        """
        fields = []
        for each in _chosen("sparse", features, list(self._sparse)):
            pool = self._sparse[each].get(
                "pool", "sum" if "weights" in self._sparse[each] else "mean"
            )
            table = self._table(each, dim, own_tables, initializer)
            fields.append({"feature": each, "table": table, "pool": pool})
        return self._bags(name, fields)

    def sequence(
        self,
        feature: str,
        dim: int = 16,
        *,
        table_of: str | None = None,
        weighted: bool = False,
        initializer: Initializer = ROW_INITIALIZER,
        name: Name = None,
    ) -> Tensor:
        """A ragged tensor with a row for each id of a feature, from its table or `table_of`'s.

        If `weighted`, each row is multiplied by its id's weight.
        """
        _chosen("sparse", [feature, table_of or feature], list(self._sparse))
        table = self._table(table_of or feature, dim, None, initializer)
        return self._sequence(name, feature, table, weighted)

    def output(self, x: Tensor) -> Self:
        """Ends the graph. `x` has each label's logit, number or classes' logits, side by side.

        A number is scaled to its label's units, unless an activation or a factor sets its range.
        """
        if not isinstance(x, Tensor) or x.graph is not self:
            raise TypeError(f"the output must be a tensor of this graph, not {x!r}")
        if x.ragged or x.width != self.output_width:
            raise ValueError(
                f"the labels need an output of shape (batch, {self.output_width}), "
                f"but {x.name!r} gives {x.shape}"
            )
        x = x if x.name in self._weights else self.concat([x])
        self._output = in_units(
            self, x, inner(self.schema).labels, inner(self.schema).output_widths()
        )
        return self

    def summary(self) -> str:
        """A line for each input and layer that leads to the output, with its shape and weights."""
        parts = self._parts()
        rows = [("name", "type", "inputs", "shape", "weights")]
        for each in parts["inputs"] + parts["layers"]:
            weights = self._weights.get(each["name"], 0)
            sources = ", ".join(each.get("inputs", []))
            rows.append(
                (
                    each["name"],
                    each["type"],
                    sources,
                    self[each["name"]].shape,
                    f"{weights:,}" * bool(weights),
                )
            )
        widths = [max(len(row[i]) for row in rows) for i in range(5)]
        lines = ["  ".join(map(str.ljust, map(printable, row), widths)).rstrip() for row in rows]
        total = sum(self._weights[each["name"]] for each in parts["layers"])
        return "\n".join([*lines, f"{total:,} weights, and {len(parts['tables'])} tables"])

    def save(self, path: PathLike) -> None:
        """Writes the structure as JSON, without weights. `--model` takes such a file."""
        parts = self._parts()
        # Other data has other units.
        while parts["layers"] and MARK in parts["layers"][-1]:
            parts["layers"].pop()
        with replacing(os.fspath(path)) as draft, open(draft, "w", encoding="utf-8") as file:
            json.dump({"format": FORMAT, "version": VERSION, **parts}, file, indent=1)

    @classmethod
    def load(cls, path: PathLike, schema: Schema) -> Self:
        """Reads what `save` wrote, for data with the features that it names."""
        graph, data = cls(schema), read_text(path, errors="strict")
        try:
            parts = json.loads(data)
            if not isinstance(parts, dict) or parts.get("format") != FORMAT:
                raise ValueError("it is not a graph that Graph.save wrote")
            if whole("version", parts["version"]) > VERSION:
                raise ValueError(f"it has format version {parts['version']}, of a newer release")
            return graph.output(graph._add_layers(parts))
        except KeyError as error:
            raise ValueError(f"{path}: it lacks or does not define {error}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from None

    def _add_parts(self, parts: dict[str, Any]) -> Self:
        """Of a model's definition, which is complete."""
        self._output = self._add_layers(parts)
        return self

    def _add_layers(self, parts: dict[str, Any]) -> Tensor:
        for table in parts["tables"]:
            self._tables[text("a table's name", table["name"])] = {
                "name": table["name"],
                "dim": whole("dim", table["dim"], 1, 65536),
                "initializer": table.get("initializer", as_json(ROW_INITIALIZER)),
            }
        for each in parts["inputs"]:
            one_of("an input's type", each["type"], "dense", "bags", "sequence")
            if each["type"] == "dense":
                self.dense(each["features"], name=each["name"])
            elif each["type"] == "bags":
                self._bags(each["name"], each["fields"])
            else:
                self._sequence(each["name"], each["feature"], each["table"], each.get("weighted"))
        last = None
        for layer in map(dict, parts["layers"]):
            inputs = [self[name] for name in layer.pop("inputs")]
            last = self._layer(layer.pop("type"), inputs, layer.pop("name"), **layer)
        if last is None:
            raise ValueError("a graph needs a layer")
        return last

    def _input(
        self, kind: str, name: Name, width: int, ragged: str = "", /, **settings: Any
    ) -> Tensor:
        name = self._fresh_name(kind, name)
        self._inputs.append({"type": kind, "name": name, **settings})
        return self._tensors.setdefault(name, Tensor(self, name, (width,), ragged))

    def _bags(self, name: Name, fields: list[dict[str, Any]]) -> Tensor:
        _chosen("sparse", [field["feature"] for field in fields], list(self._sparse))
        width = sum(self._tables[field["table"]]["dim"] for field in fields)
        return self._input("bags", name, width, fields=fields)

    def _sequence(self, name: Name, feature: str, table: str, weighted: object) -> Tensor:
        _chosen("sparse", [feature], list(self._sparse))
        settings = {"feature": feature, "table": table, "weighted": bool(weighted)}
        return self._input("sequence", name, self._tables[table]["dim"], feature, **settings)

    def _table(self, feature: str, dim: int, suffix: str | None, initializer: Initializer) -> str:
        name: str = self._sparse[feature].get("table", feature)
        sharing = [
            each for each in self._sparse.values() if each.get("table", each["name"]) == name
        ]
        given = set() if suffix else {each["dim"] for each in sharing if "dim" in each}
        name += f".{text('own_tables', suffix)}" if suffix else ""
        table = {"name": name, "dim": max(given, default=whole("dim", dim, 1, 65536))}
        known = self._tables.setdefault(name, table | {"initializer": as_json(initializer)})
        if len(dims := given | {table["dim"], known["dim"]}) > 1:
            raise ValueError(f"table {name!r} is given the dims {sorted(dims)}, but can have one")
        return name

    def _parts(self) -> dict[str, list[dict[str, Any]]]:
        """Once there is an output, without what does not lead to it."""
        used = {self._output.name} if self._output else set(self._tensors)
        for layer in reversed(self._layers):
            used.update(layer["inputs"] if layer["name"] in used else ())
        inputs = [each for each in self._inputs if each["name"] in used]
        tables = {field.get("table") for each in inputs for field in each.get("fields", [each])}
        return {
            "tables": [table for name, table in self._tables.items() if name in tables],
            "inputs": inputs,
            "layers": [layer for layer in self._layers if layer["name"] in used],
        }


def _chosen(role: str, features: Sequence[str] | None, known: list[str]) -> list[str]:
    """In order of name, so that the order of a file's columns does not change the model."""
    chosen = sorted(known, key=natural_order) if features is None else features
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    if not chosen:
        raise ValueError(f"there is no {role} feature to read")
    for name in set(chosen) - set(known):
        raise ValueError(
            f"there is no {role} feature {name!r}; there are {listed(known) or 'none'}"
        )
    return chosen
