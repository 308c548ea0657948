"""From the entries of HugeCTR's graph JSON to a graph of ours."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.arguments import one_of, whole
from .._base.face import inner
from .._data.schema.schema import Schema
from .._graph.graph import Graph
from .._graph.tensor import Tensor
from .._tables.initializers import Uniform
from .._tables.settings import as_json
from ._layers import EMBEDDINGS, Entry, as_member, check_entry, names_of
from ._optimizer import OptParams
from ._settings import refuse


@dataclass(frozen=True)
class Value:
    """A sample's values, flat. HugeCTR sees `fold` rows of this `shape` for each sample."""

    flat: Tensor
    shape: tuple[int, ...]
    fold: int = 1


@dataclass(frozen=True)
class Embedding:
    """A distributed one is one table. A localized one has a table for each slot."""

    entry: Entry
    dim: int
    tables: list[str]

    @property
    def localized(self) -> bool:
        return self.entry["type"].startswith("Localized")  # type: ignore[no-any-return]

    @property
    def optimizer(self) -> OptParams:
        return OptParams.from_json(self.entry["optimizer"])

    @property
    def row_bytes(self) -> int:
        return 4 * self.dim * (1 + len(self.optimizer.state_files))


class Translation:
    """`entries` and `shapes` are the graph as HugeCTR shows it, with its copying slices."""

    def __init__(self, entries: Sequence[Entry], schema: Schema) -> None:
        self.graph = Graph(schema)
        self._parts = inner(self.graph)
        self.embeddings: list[Embedding] = []
        self.trained: list[tuple[Entry, str]] = []  # with the name of the engine's layer
        self.entries: list[Entry] = [entries[0]]
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._data = entries[0]
        self._values: dict[str, Value] = {}
        self._copies: dict[str, list[str]] = {}
        self._readers = Counter(name for each in entries[1:] for name in names_of(each["bottom"]))
        relus = [each for each in entries[1:] if each["type"] == "ReLU"]
        self._rectified = {name for each in relus for name in names_of(each["bottom"])}
        if schema.dense:
            dense = self.graph.dense(schema.dense)
            self._define(self._data["dense"]["top"], Value(dense, (dense.width,)))
        for entry in entries[1:]:
            try:
                self._add(entry)
            except ValueError as error:
                raise ValueError(f"{entry['type']} layer {entry['top']!r}: {error}") from None
        if self._parts.output is None:
            raise ValueError("the model needs a BinaryCrossEntropyLoss layer")
        used = self._parts.leading_to(self._parts.output)
        for name, value in self._values.items():
            if value.flat.name not in used and name != self._data["dense"]["top"]:
                raise ValueError(f"tensor {name!r} does not lead to the loss")

    def summary(self, vocabulary: int) -> str:
        data, *layers = self.entries
        sparse = ", ".join(each["top"] for each in data["sparse"])
        rows = [
            ("Layer Type", "Input Name", "Output Name", "Output Shape"),
            ("Label", "", data["label"]["top"], _shape((data["label"]["label_dim"],))),
            ("Dense", "", data["dense"]["top"], _shape((data["dense"]["dense_dim"],))),
            ("Sparse", "", sparse, ""),
        ]
        for entry in layers:
            names = [entry["type"]], names_of(entry["bottom"]), names_of(entry["top"])
            for kind, bottom, top in itertools.zip_longest(*names, fillvalue=""):
                rows.append((kind, bottom, top, _shape(self.shapes.get(top))))
        widths = [max(len(row[i]) for row in rows) for i in range(4)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *[f"Vocabulary size: {vocabulary}"] * bool(vocabulary)])

    def _define(self, name: str, value: Value) -> None:
        if name in self._values:
            raise ValueError(f"the name {name!r} is used twice")
        self._values[name], self.shapes[name] = value, value.shape

    def _read(self, name: str) -> str:
        """A tensor's name for its reader. HugeCTR copies one that has several."""
        if name not in self._values:
            raise ValueError(f"nothing before it is named {name!r}")
        if self._readers[name] < 2:
            return name
        if name not in self._copies:
            value = self._values[name]
            copies = self._copies[name] = [f"{name}_slice{i}" for i in range(self._readers[name])]
            ranges = [[0, value.shape[-1]]] * len(copies)
            self.entries.append(
                {"type": "Slice", "bottom": name, "top": [*copies], "ranges": ranges}
            )
            for each in copies:
                self._define(each, value)
        return self._copies[name].pop(0)

    def _add(self, entry: Entry) -> None:
        check_entry(entry)
        kind, bottoms, tops = entry["type"], names_of(entry["bottom"]), names_of(entry["top"])
        if kind in EMBEDDINGS:
            self.entries.append(entry)
            return self._define(tops[0], self._embed(entry))
        labels = []
        if kind == "BinaryCrossEntropyLoss":
            bottoms, labels = bottoms[:1], bottoms[1:]
        bottoms = [self._read(name) for name in bottoms]
        self.entries.append(entry | {"bottom": as_member(bottoms + labels)})
        inputs = [self._values[name] for name in bottoms]
        if kind not in ("Reshape", "Slice", "ReLU", "Dropout", "Add"):
            refuse(
                f"a {kind} layer",
                ["a tensor of several rows a sample" for x in inputs if x.fold > 1],
            )
        if kind == "BinaryCrossEntropyLoss":
            if labels != [self._data["label"]["top"]] or self._parts.output is not None:
                raise ValueError("a model has one loss, which takes its logit and then the label")
            self.graph.output(self.graph.concat([inputs[0].flat]))
            return None
        method, count = _METHODS[kind]
        if len(inputs) != (count or max(len(inputs), 1)):
            raise ValueError(f"it takes {count or 'some'} inputs, not {len(inputs)}")
        settings = entry | entry.get("fc_param", {}) | entry.get("mc_param", {})
        outputs = method(self, settings, *inputs)
        if len(outputs) != len(tops):
            raise ValueError(f"it gives {len(outputs)} outputs, not {len(tops)}")
        for name, value in zip(tops, outputs, strict=True):
            self._define(name, value)
        return None

    def _embed(self, entry: Entry) -> Value:
        settings, first = entry["sparse_embedding_hparam"], 0
        for given in self._data["sparse"]:
            if given["top"] == entry["bottom"]:
                break
            first += given["slot_num"]
        else:
            raise ValueError(f"the Input has no sparse data named {entry['bottom']!r}")
        slots, dim = given["slot_num"], whole("embedding_vec_size", settings["embedding_vec_size"])
        one_of("combiner", settings["combiner"], "sum", "mean")
        sizes = settings.get("slot_size_array") or [0] * slots
        if len(sizes) != slots:
            raise ValueError(f"slot_size_array has {len(sizes)} entries for {slots} slots")
        embedding = Embedding(entry, dim, [])
        fields = []
        for slot, size in enumerate(sizes):
            table = f"{entry['top']}.{slot}" if embedding.localized else entry["top"]
            reach = size**-0.5 if embedding.localized and size else 0.05
            start = as_json(Uniform(-reach, reach))
            self._parts.tables[table] = {"name": table, "dim": dim, "initializer": start}
            feature = self.graph.schema.sparse[first + slot]
            fields.append({"feature": feature, "table": table, "pool": settings["combiner"]})
        embedding.tables.extend(dict.fromkeys(each["table"] for each in fields))
        self.embeddings.append(embedding)
        return Value(self._parts.add_bags(None, fields), (slots, dim))

    def _trained(self, entry: Entry, y: Tensor) -> list[Value]:
        self.trained.append((entry, y.name))
        return [Value(y, (y.width,))]

    def inner_product(self, entry: Entry, x: Value) -> list[Value]:
        # The ReLU that alone reads it is done here, in the same pass.
        fused = any(self._readers[n] == 1 for n in self._rectified & {*names_of(entry["top"])})
        activation = "relu" if fused or entry["type"] == "FusedInnerProduct" else "none"
        return self._trained(entry, self.graph.linear(_vector(x), entry["num_output"], activation))

    def relu(self, _: Entry, x: Value) -> list[Value]:
        made = {each["name"]: each for each in self._parts.layers}.get(x.flat.name, {})
        done = made.get("activation") == "relu"
        return [Value(x.flat if done else self.graph.activation(x.flat, "relu"), x.shape, x.fold)]

    def multi_cross(self, entry: Entry, x: Value) -> list[Value]:
        return self._trained(entry, self.graph.cross(_vector(x), entry["num_layers"]))

    def weight_multiply(self, entry: Entry, x: Value) -> list[Value]:
        dims = list(entry["weight_dims"])
        if len(dims) != 2 or dims[0] != _vector(x).width:
            raise ValueError(f"weight_dims must be [{x.flat.width}, n], not {dims}")
        vectors = self.graph.number_vectors(x.flat, dims[1])
        self.trained.append((entry, vectors.name))
        return [Value(self.graph.reshape(vectors, [-1]), (vectors.width,))]

    def dropout(self, entry: Entry, x: Value) -> list[Value]:
        return [Value(self.graph.dropout(x.flat, entry["rate"]), x.shape, x.fold)]

    def reshape(self, entry: Entry, x: Value) -> list[Value]:
        refuse("a Reshape layer", ["time_step"] * bool(entry.get("time_step")))
        fold, rest = divmod(x.flat.width, whole("leading_dim", entry["leading_dim"]))
        if rest:
            raise ValueError(f"leading_dim must divide a sample's {x.flat.width} values")
        return [Value(x.flat, (entry["leading_dim"],), fold)]

    def slice(self, entry: Entry, x: Value) -> list[Value]:
        width, outputs = x.shape[-1], []
        for begin, end in entry["ranges"]:
            if not 0 <= begin < end <= width:
                raise ValueError(f"the range ({begin}, {end}) is not within {width} values")
            starts = range(0, x.flat.width, width) if end - begin < width else ()
            parts = [self.graph.slice(x.flat, at + begin, at + end) for at in starts]
            flat = self.graph.concat(parts) if parts else x.flat
            outputs.append(Value(flat, (*x.shape[:-1], end - begin), x.fold))
        return outputs

    def concat(self, entry: Entry, *inputs: Value) -> list[Value]:
        refuse("a Concat layer", [f"axis {entry.get('axis')}"] * (entry.get("axis", 1) != 1))
        if len({x.shape[1:] for x in inputs}) > 1:
            raise ValueError(f"it cannot join shapes {[x.shape for x in inputs]}")
        shape = (sum(x.shape[0] for x in inputs), *inputs[0].shape[1:])
        return [Value(self.graph.concat([x.flat for x in inputs]), shape)]

    def reduce_sum(self, entry: Entry, x: Value) -> list[Value]:
        axis = whole("axis", entry["axis"], 1, len(x.shape)) - 1
        total = self.graph.reduce(self.graph.reshape(x.flat, x.shape), "sum", axis)
        return [Value(self.graph.reshape(total, [-1]), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))]

    def sum(self, _: Entry, *inputs: Value) -> list[Value]:
        if len({(x.shape, x.fold) for x in inputs}) > 1:
            raise ValueError(f"it cannot add shapes {[x.shape for x in inputs]}")
        total = inputs[0].flat
        for x in inputs[1:]:
            total += x.flat
        return [Value(total, inputs[0].shape, inputs[0].fold)]

    def fm_order2(self, entry: Entry, x: Value) -> list[Value]:
        dim = whole("out_dim", entry["out_dim"])
        vectors = self.graph.reshape(_vector(x), [-1, dim])
        total, squares = (
            self.graph.reduce(each, "sum", 0) for each in (vectors, vectors * vectors)
        )
        return [Value(self.graph.affine(total * total - squares, 0.5), (dim,))]

    def interaction(self, _: Entry, own: Value, rows: Value) -> list[Value]:
        """It gives its first input, the products of all pairs, and a zero as padding."""
        graph, first = self.graph, _vector(own)
        if rows.shape[1:] != (first.width,):
            raise ValueError(f"it cannot pair shapes {own.shape} and {rows.shape}")
        vectors = graph.reshape(graph.concat([first, rows.flat]), [-1, first.width])
        zero = graph.affine(graph.slice(first, 0, 1), 0)
        joined = graph.concat([first, graph.dot_interaction(vectors), zero])
        return [Value(joined, (joined.width,))]


def _shape(dims: tuple[int, ...] | None) -> str:
    return "" if dims is None else str((None, *dims))


def _vector(x: Value) -> Tensor:
    if x.shape != (math.prod(x.shape),):
        raise ValueError(f"it takes a vector for each sample, not shape {x.shape}; reshape that")
    return x.flat


# With the number of inputs, or 0 for any.
_METHODS: dict[str, tuple[Callable[..., Any], int]] = {
    "InnerProduct": (Translation.inner_product, 1),
    "FusedInnerProduct": (Translation.inner_product, 1),
    "ReLU": (Translation.relu, 1),
    "MultiCross": (Translation.multi_cross, 1),
    "WeightMultiply": (Translation.weight_multiply, 1),
    "Dropout": (Translation.dropout, 1),
    "Reshape": (Translation.reshape, 1),
    "Slice": (Translation.slice, 1),
    "Concat": (Translation.concat, 0),
    "ReduceSum": (Translation.reduce_sum, 1),
    "Add": (Translation.sum, 0),
    "FmOrder2": (Translation.fm_order2, 1),
    "Interaction": (Translation.interaction, 2),
}
