"""What becomes of a table's optimizer state when a framework's optimizer is replaced."""

from typing import Any

import numpy as np

from .._base.face import inner
from .._base.messages import note_once
from .._tables.optimizers import Optimizer
from .._tables.settings import as_json
from .._tables.table import Table
from .contents import whole_rows


def _kind(settings: dict[str, Any]) -> str:
    """Optimizers of one kind keep the same state."""
    if settings["type"] == "sgd":
        return "SGD with momentum" if settings["momentum"] else "SGD"
    return "Adagrad" if settings["type"] == "adagrad" else "Adam"


def _start(settings: dict[str, Any]) -> float:
    return float(settings.get("initial_accumulator_value", 0.0))


def check_kind(table: Table, optimizer: Optimizer) -> None:
    own, new = _kind(inner(table).settings["optimizer"]), _kind(as_json(optimizer))
    if own != new:
        raise ValueError(
            f"table {table.name!r} has room for the state of {own}, so {new} cannot train it; "
            f"accelerate the model with {new}, and with this layer trainable"
        )


def is_unused(table: Table, optimizer: Optimizer) -> bool:
    """Whether the state is still what this optimizer would start with."""
    same = _start(inner(table).settings["optimizer"]) == _start(as_json(optimizer))
    return same and not inner(table).clock()


def restart(table: Table, optimizer: Optimizer, *, complete: bool) -> None:
    """Gives every row a new optimizer's state. Unless the table is `complete`, more rows come."""
    start, later = _start(as_json(optimizer)), _start(inner(table).settings["optimizer"])
    if not complete and start != later:
        note_once(
            table,
            f"in table {table.name!r}, the state of new rows starts at {later}, not at {start}",
        )
    for keys, rows in whole_rows(table) if inner(table).has_state else ():
        rows[:, table.dim :] = start
        inner(table).assign(keys.view(np.uint64), rows)
    inner(table).set_clock(0)


def note_shared(table: Table) -> None:
    if inner(table).has_state:
        note_once(
            table,
            f"table {table.name!r} holds one optimizer's state, which is not the one that this "
            "optimizer left or was given, so the numbers will differ from the original's",
        )


def note_kept(table: Table) -> None:
    if inner(table).has_state:
        note_once(
            table,
            f"table {table.name!r} has an optimizer of its own, whose state goes on under the "
            "framework's new optimizer",
        )
