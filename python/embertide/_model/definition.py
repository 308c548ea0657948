"""Joins a graph to its optimizers and tables, as the JSON that defines a model to the engine."""

import fnmatch
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, get_args

import numpy as np

from .. import _core
from .._base.arguments import PathLike
from .._base.face import inner
from .._base.messages import listed, note
from .._base.signatures import keywords_of, passed_on, spelled_out
from .._base.sizes import Size
from .._data.reading.dataset import Dataset
from .._graph.blocks import Tower
from .._graph.graph import Graph
from .._tables.device import Device
from .._tables.initializers import Initializer
from .._tables.link import Link
from .._tables.optimizers import Optimizer
from .._tables.settings import as_json
from .._tables.store import Store
from .._tables.table import RowType, Table, table_settings
from ..features import Ids, Number
from .live import LiveModel


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What sets some of a model's tables apart from the others."""

    optimizer: Optimizer | None = None
    initializer: Initializer | None = None
    pretrained: object = None
    """Any data with the columns `key` and `vector`, whose rows the table starts with."""
    frozen: bool = False
    """Its rows are read but never made or changed. An id without one reads as zeros."""
    rows: RowType | None = None
    """The type of its numbers, "fp32" or "fp16", in place of the model's."""


class ModelOptions(TypedDict, total=False):
    optimizer: Optimizer | None
    table_optimizer: Optimizer | None
    tables: Mapping[str, TableOptions] | None
    min_count: int
    expire_after: int | None
    rows: RowType
    memory: Size | None
    path: PathLike | None
    seed: int
    threads: int | None
    device: str
    device_memory: Size | None
    precision: str


_Init = TypeVar("_Init", bound=Callable[..., None])
_DEFAULTS = {n: each.default for n, each in keywords_of(Store, Store.table, Device, Tower).items()}


def with_options_named(init: _Init) -> _Init:
    """For a model's constructor, which ends in `**options: Unpack[...]`."""
    hints = get_args(init.__annotations__["options"])[0].__annotations__
    return spelled_out({n: passed_on(n, hint, _DEFAULTS.get(n)) for n, hint in hints.items()})(init)


def build(graph: Graph, kind: str, default: Optimizer, options: ModelOptions) -> LiveModel:
    for name in options.keys() - ModelOptions.__annotations__.keys():
        raise TypeError(f"model {kind} takes no argument {name!r}")
    if not isinstance(graph, Graph) or inner(graph).output is None:
        raise TypeError("a model is made from a Graph whose output() has been called")
    optimizer = options.get("optimizer") or default
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be one such as embertide.Adam(), not {optimizer!r}")
    parts = inner(graph).stored()
    if inner(graph.schema).of_events and all(x["type"] != "targets" for x in parts["inputs"]):
        raise ValueError("the schema of Events is for TwoTower or SASRec; to rank, use a Dataset")
    special = _by_table(options.get("tables") or {}, [table["name"] for table in parts["tables"]])
    tables = []
    for table in parts["tables"]:
        own = special.get(table["name"], TableOptions())
        settings = table_settings(
            table["name"],
            table["dim"],
            own.optimizer or options.get("table_optimizer") or optimizer,
            own.initializer,
            options.get("min_count", 1),
            None if own.frozen else options.get("expire_after"),
            own.rows or options.get("rows", "fp32"),
        )
        tables.append(settings if own.initializer else settings | table)
    definition: dict[str, Any] = parts | {
        "type": kind,
        "schema": inner(graph.schema).settings,
        "tables": tables,
        "frozen": [name for name, own in special.items() if own.frozen],
        "optimizer": as_json(optimizer),
    }
    device = Device(
        options.get("device", "cpu"), options.get("device_memory"), options.get("precision", "fp32")
    )
    link = Link(options.get("memory"), options.get("path"), device)
    link.create(options.get("seed", 0), options.get("threads"))
    text = json.dumps(definition)
    if link.group:
        link.group.check_same(hashlib.sha256(text.encode()).hexdigest(), "models or schemas")
    model = LiveModel(_core.Model.create(text, link.core), link, graph.schema)
    for name, own in special.items():
        if own.pretrained is not None:
            load_rows(model.store[name], own.pretrained)
        elif own.frozen:
            note(
                "table %r is frozen without pretrained rows, so it is zeros until you assign some",
                name,
            )
    return model


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The pattern is a table's name or a glob."""
    return [pattern] if pattern in names else [n for n in names if fnmatch.fnmatchcase(n, pattern)]


def named_tables(pattern: str, names: Sequence[str]) -> list[str]:
    if not (found := matching(pattern, names)):
        raise ValueError(f"the model has no table {pattern!r}; it has {listed(names) or 'none'}")
    return found


def _by_table(given: Mapping[str, TableOptions], names: list[str]) -> dict[str, TableOptions]:
    """Of the keys that match a table, the last counts."""
    found: dict[str, TableOptions] = {}
    for pattern, options in given.items():
        if not isinstance(options, TableOptions):
            raise TypeError(f"tables maps names to embertide.TableOptions, not to {options!r}")
        found |= dict.fromkeys(named_tables(pattern, names), options)
    return found


def load_rows(table: Table, source: object) -> None:
    vector = Number(
        "vector", width=table.dim, missing=0, log=False, standardise=False, split=",", name="vector"
    )
    try:
        features: list[Ids | Number] = [Ids("key", name="key"), vector]
        data = Dataset(source, None, 16384, features=features, shuffle=False, world_size=1)
        if "id" in (choices := inner(data).choices).select.names:
            choices.roles["id"] = "ignored"  # an exported table's spellings
        for batch in data:
            if (np.diff(batch.offsets("key")) != 1).any():
                raise ValueError("each row must have one key")
            table.assign(batch.keys("key"), batch.values("vector"))
    except ValueError as error:
        raise ValueError(f"the pretrained rows of table {table.name!r}: {error}") from None
