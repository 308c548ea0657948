"""Keeps the state in a swapped layer's table as the optimizer that steps it would keep its own."""

import weakref
from typing import Any

from .._adaptors import restart
from .._tables.optimizers import Optimizer
from ._variable import TableVariable


def follow(
    optimizer: Any, iteration: int, variable: TableVariable, settings: Optimizer | None
) -> None:
    """Before each step. `settings` are the optimizer's, or None if the table has its own."""
    last, table = variable.last_step, variable.table
    if last is None or last[0]() is not optimizer or iteration < max(last[1], 1):
        if settings is None:
            if last is not None and not iteration and variable.stored.clock():
                restart.note_kept(table)
        else:
            restart.check_kind(table, settings)
            if not iteration and not restart.is_unused(table, settings):
                restart.restart(table, settings, complete=len(table) == variable.input_dim)
            elif iteration and last is not None:
                restart.note_shared(table)
    variable.last_step = weakref.ref(optimizer), iteration
