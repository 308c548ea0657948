"""What becomes of a table's optimizer state when a framework's optimizer is replaced."""

from typing import Any

import numpy as np

from .._base.messages import note_once
from .._tables.optimizers import Optimizer
from .._tables.settings import as_json
from .._tables.table import Table
from .contents import CHUNK_VALUES


def _kind(settings: dict[str, Any]) -> str:
    """Optimizers of one kind keep the same state."""
    if settings["type"] == "sgd":
        return "SGD with momentum" if settings["momentum"] else "SGD"
    return "Adagrad" if settings["type"] == "adagrad" else "Adam"


def _start(settings: dict[str, Any]) -> float:
    return float(settings.get("initial_accumulator_value", 0.0))


def has_state(table: Table) -> bool:
    return table._row_width > table.dim


def check_kind(table: Table, optimizer: Optimizer) -> None:
    own, new = _kind(table._settings["optimizer"]), _kind(as_json(optimizer))
    if own != new:
        raise ValueError(
            f"table {table.name!r} has room for the state of {own}, so {new} cannot train it; "
            f"accelerate the model with {new}, and with this layer trainable"
        )


def is_unused(table: Table, optimizer: Optimizer) -> bool:
    """Whether the state is still what this optimizer would start with."""
    same = _start(table._settings["optimizer"]) == _start(as_json(optimizer))
    return same and not table._store.clock(table._number)


def restart(table: Table, optimizer: Optimizer, *, complete: bool) -> None:
    """Gives every row a new optimizer's state. Unless the table is `complete`, more rows come."""
    start, later = _start(as_json(optimizer)), _start(table._settings["optimizer"])
    if not complete and start != later:
        note_once(
            table,
            f"in table {table.name!r}, the state of new rows starts at {later}, not at {start}",
        )
    width = table._row_width
    for keys, rows in table._chunks(CHUNK_VALUES // width, width) if has_state(table) else ():
        rows[:, table.dim :] = start
        table._store.assign(table._number, keys.view(np.uint64), rows)
    table._store.set_clock(table._number, 0)


def note_shared(table: Table) -> None:
    if has_state(table):
        note_once(
            table,
            f"table {table.name!r} holds one optimizer's state, which is not the one that this "
            "optimizer left or was given, so the numbers will differ from the original's",
        )


def note_kept(table: Table) -> None:
    if has_state(table):
        note_once(
            table,
            f"table {table.name!r} has an optimizer of its own, whose state goes on under the "
            "framework's new optimizer",
        )
