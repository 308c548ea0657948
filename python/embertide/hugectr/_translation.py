"""From the entries of HugeCTR's graph JSON to a graph of ours."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .._base.arguments import one_of, text, whole
from .._base.face import inner
from .._data.schema.schema import Schema
from .._graph.graph import Graph
from .._graph.tensor import Tensor
from .._tables.initializers import Uniform
from .._tables.settings import as_json
from ._layers import (
    EMBEDDINGS,
    LOOKUP,
    Entry,
    as_member,
    check_entry,
    labels_of,
    names_of,
    settings_of,
    slots_of,
)
from ._network import METHODS, Network
from ._optimizer import OptParams
from ._rows import Value

LOSS = "BinaryCrossEntropyLoss"
# Their further tensors only serve a GPU's backward pass.
_ONE_BOTTOM = ("FusedInnerProduct", "MLP")
_ONE_TOP = (*_ONE_BOTTOM, "Interaction")


@dataclass(frozen=True)
class Embedding:
    """What one sparse model holds: one table, or if it is `localized`, a table for each slot."""

    name: str
    dim: int
    tables: list[str]
    optimizer: OptParams
    localized: bool = False
    megabytes: int = 0  # of workspace on each GPU

    @property
    def row_bytes(self) -> int:
        return 4 * self.dim * (1 + len(self.optimizer.state_files))


class Translation:
    """`entries` and `shapes` are the graph as HugeCTR shows it, with its copying slices."""

    def __init__(self, entries: Sequence[Entry], schema: Schema) -> None:
        self.graph = Graph(schema)
        self._parts, self.network = inner(self.graph), Network(self.graph)
        self.embeddings: dict[str, Embedding] = {}
        self.entries: list[Entry] = [entries[0]]
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.loose_ends: list[str] = []  # the tensors that nothing reads
        self._data = entries[0]
        self._values: dict[str, Value] = {}
        self._copies: dict[str, list[str]] = {}
        self._logits: dict[str, Tensor] = {}  # by label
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
        self._end()

    def _end(self) -> None:
        """The input of each Dice is a further output, named as its batch norm is."""
        for label in (labels := labels_of(self._data)):
            if label not in self._logits:
                raise ValueError(f"the model needs a {LOSS} layer for {label!r}")
        logits = self.graph.concat([self._logits[label] for label in labels])
        used = self._parts.leading_to(logits)
        for name, value in reversed(self._values.items()):
            if value.flat.name not in used and name != self._data["dense"]["top"]:
                # A graph drops what does not lead to its output, but HugeCTR's files hold it.
                logits += self.graph.affine(self.graph.reduce(value.flat, "mean"), 0)
                used = self._parts.leading_to(logits)
                self.loose_ends.insert(0, name)
        self.graph.output(logits, **{name: x for x, name in self.network.norms})

    def summary(self, vocabulary: int) -> str:
        data, *layers = self.entries
        sparse = ", ".join(each["top"] for each in data["sparse"])
        rows = [
            ("Layer Type", "Input Name", "Output Name", "Output Shape"),
            *(("Label", "", label, _shape((1,))) for label in labels_of(data)),
            ("Dense", "", data["dense"]["top"], _shape((data["dense"]["dense_dim"],))),
            ("Sparse", "", sparse if len(sparse) < 60 else f"{sparse[:56]} ...", ""),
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
        if kind in (*EMBEDDINGS, LOOKUP):
            self.entries.append(entry)
            return self._define(tops[0], (self._look_up if kind == LOOKUP else self._embed)(entry))
        count = 1 if kind in (LOSS, *_ONE_BOTTOM) else len(bottoms)
        read, others = [self._read(name) for name in bottoms[:count]], bottoms[count:]
        self.entries.append(entry | {"bottom": as_member(read + others)})
        inputs = [self._values[name] for name in read]
        if kind == LOSS:
            return self._add_loss(inputs, others)
        method, least, most = METHODS[kind]
        if not least <= len(inputs) <= most:
            bound = f"at least {least}" if len(inputs) < least else f"at most {most}"
            raise ValueError(f"it takes {bound} inputs, not {len(inputs)}")
        # The ReLU that alone reads a product is done with it, in the same pass.
        rectified = any(self._readers[name] == 1 for name in self._rectified & {*tops})
        outputs = method(self.network, settings_of(entry) | {"rectified": rectified}, *inputs)
        tops = tops[:1] if kind in _ONE_TOP else tops
        if len(outputs) != len(tops):
            raise ValueError(f"it gives {len(outputs)} outputs, not {len(tops)}")
        for name, value in zip(tops, outputs, strict=True):
            self._define(name, value)
        return None

    def _add_loss(self, logits: list[Value], labels: list[str]) -> None:
        if len(labels) != 1 or labels[0] not in labels_of(self._data) or labels[0] in self._logits:
            raise ValueError("each label has one loss, which takes its logit and then the label")
        if logits[0].flat.width != 1:
            raise ValueError(f"it takes one logit for each sample, not {logits[0].shown}")
        self._logits[labels[0]] = logits[0].flat

    def _field(self, slot: int, table: str, dim: int, size: int, combiner: str) -> Entry:
        one_of("combiner", combiner, "sum", "mean")
        reach = size**-0.5 if size > 0 else 0.05
        start = as_json(Uniform(-reach, reach))
        self._parts.tables[table] = {"name": table, "dim": dim, "initializer": start}
        return {"feature": self.graph.schema.sparse[slot], "table": table, "pool": combiner}

    def _embed(self, entry: Entry) -> Value:
        settings, name = entry["sparse_embedding_hparam"], entry["top"]
        slots = slots_of(self._data, entry["bottom"])
        dim = whole("embedding_vec_size", settings["embedding_vec_size"])
        sizes = settings.get("slot_size_array") or [0] * len(slots)
        if len(sizes) != len(slots):
            raise ValueError(f"slot_size_array has {len(sizes)} entries for {len(slots)} slots")
        localized = not entry["type"].startswith("Distributed")
        tables = [f"{name}.{i}" if localized else name for i in range(len(slots))]
        self._check_new(name, *tables)
        self.embeddings[name] = Embedding(
            name,
            dim,
            list(dict.fromkeys(tables)),
            OptParams.from_json(entry["optimizer"]),
            localized,
            settings.get("workspace_size_per_gpu_in_mb", 0),
        )
        fields = [
            self._field(slot, table, dim, size * localized, settings["combiner"])
            for slot, table, size in zip(slots, tables, sizes, strict=True)
        ]
        return Value(self._parts.add_bags(None, fields), (len(slots), dim))

    def _look_up(self, entry: Entry) -> Value:
        """Of an embedding collection, in which each table is a sparse model."""
        fields = []
        for bottom, table in zip(names_of(entry["bottom"]), entry["tables"], strict=True):
            if len(slots := slots_of(self._data, bottom)) != 1:
                raise ValueError(f"a lookup takes one slot, but {bottom!r} has {len(slots)}")
            name, dim = text("a table's name", table["name"]), whole("ev_size", table["ev_size"])
            optimizer = OptParams.from_json(table.get("optimizer") or entry["optimizer"])
            if self.embeddings.get(name) != (embedding := Embedding(name, dim, [name], optimizer)):
                self._check_new(name)
            self.embeddings[name], size = embedding, table["max_vocabulary_size"]
            fields.append(self._field(slots[0], name, dim, size, table["combiner"]))
        rows = self._parts.add_bags(None, fields)
        return Value(rows, (1, rows.width) if isinstance(entry["bottom"], str) else (rows.width,))

    def _check_new(self, *names: str) -> None:
        for name in names:
            if name in self.embeddings or name in self._parts.tables:
                raise ValueError(f"the name {name!r} is used twice")


def _shape(dims: tuple[int, ...] | None) -> str:
    return "" if dims is None else str((None, *dims))
