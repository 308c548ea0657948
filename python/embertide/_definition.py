"""Writes the JSON that defines a model to the engine."""

import json
from collections.abc import Sequence
from typing import Any

from . import _core
from ._arguments import real, whole
from ._data.schema import Schema
from ._data.split import natural_order
from ._initializers import Normal
from ._optimizers import Adam, Optimizer
from ._store import Store
from ._table import table_settings

ROW_INITIALIZER = Normal(std=0.01)


class Definition:
    def __init__(
        self,
        kind: str,
        schema: Schema,
        optimizer: Optimizer | None,
        min_count: int,
        expire_after: int | None,
    ) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a model is made from a Dataset's schema, not from {schema!r}")
        if not schema.labels:
            raise ValueError("a model needs a label; give the Dataset one")
        if not schema.dense and not schema.sparse:
            raise ValueError("the data has no feature columns, only the label and ignored ones")
        if not isinstance(optimizer, Optimizer | None):
            raise TypeError(f"optimizer must be one such as embertide.Adam(), not {optimizer!r}")
        self._kind = kind
        self._dim: int | None = None
        self._schema = schema
        self._optimizer = optimizer or Adam()
        self._life_cycle = min_count, expire_after
        self.tables: list[dict[str, Any]] = []
        self.inputs: list[dict[str, Any]] = []
        self.layers: list[dict[str, Any]] = []

    def layer(self, type: str, name: str, *inputs: str, **settings: object) -> str:
        self.layers.append({"type": type, "name": name, "inputs": inputs, **settings})
        return name

    def table(self, name: str, dim: int) -> str:
        self.tables.append(
            table_settings(name, dim, self._optimizer, ROW_INITIALIZER, *self._life_cycle)
        )
        return name

    def features(self, dim: int) -> str:
        """Each sparse feature's pooled rows, then the dense features.

        Both are in order of name, so that the order of a file's columns does not change the model.
        """
        self._dim = whole("dim", dim, 1, 65536)
        sparse = sorted(self._schema._settings["sparse"], key=lambda f: natural_order(f["name"]))
        fields = [
            {
                "feature": each["name"],
                "table": each.get("table", each["name"]),
                "pool": each.get("pool", "sum" if "weights" in each else "mean"),
            }
            for each in sparse
        ]
        dims: dict[str, set[int]] = {}
        for field, each in zip(fields, sparse, strict=True):
            dims.setdefault(field["table"], set()).update([each["dim"]] if "dim" in each else [])
        for name, given in dims.items():
            if len(given) > 1:
                raise ValueError(f"the features of table {name!r} give it dims {sorted(given)}")
            self.table(name, max(given, default=dim))
        if fields:
            self.inputs.append({"type": "bags", "name": "embeddings", "fields": fields})
        if dense := sorted(self._schema.dense, key=natural_order):
            self.inputs.append({"type": "dense", "name": "dense", "features": dense})
        return self.layer("concat", "features", *(each["name"] for each in self.inputs))

    def logits(self, x: str) -> str:
        return self.layer("linear", "logit", x, units=len(self._schema.labels))

    def tower(self, x: str, hidden: Sequence[int], dropout: float) -> str:
        rate = real("dropout", dropout, below=1)
        if not isinstance(hidden, Sequence):
            raise TypeError(f"hidden must be a list of widths, not {hidden!r}")
        for i, width in enumerate(hidden):
            units = whole("a hidden width", width, 1, 2**24)
            x = self.layer("linear", f"hidden{i}", x, units=units, activation="relu")
            if rate > 0:
                x = self.layer("dropout", f"dropout{i}", x, rate=rate)
        return x

    def build(self, store: Store) -> _core.Model:
        definition = {
            "type": self._kind,
            "dim": self._dim,
            "schema": self._schema._settings,
            "tables": self.tables,
            "inputs": self.inputs,
            "layers": self.layers,
            "optimizer": self._optimizer._json(),
        }
        return _core.Model.create(json.dumps(definition), store._core)
