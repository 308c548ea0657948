"""A set of tables that step and save together."""

import json
import os
from collections.abc import Iterator
from typing import NoReturn, Self

from . import _core
from ._arguments import PathLike, seed_value, thread_count
from ._initializers import Initializer
from ._optimizers import Optimizer
from ._table import Table, table_settings


class Store:
    """Embedding tables in which any id is a key. Any threads may call it at once.

    `seed` settles every new row. `threads` defaults to the usable cores, and changes no result.
    """

    def __init__(self, *, seed: int = 0, threads: int | None = None) -> None:
        self._attach(_core.Store(seed_value(seed), thread_count(threads)))

    def _attach(self, core: _core.Store) -> None:
        self._core = core
        self._tables: dict[str, Table] = {}

    @classmethod
    def _around(cls, core: _core.Store) -> Self:
        store = cls.__new__(cls)
        store._attach(core)
        return store

    @classmethod
    def load(cls, folder: PathLike, *, threads: int | None = None) -> Self:
        """Opens what `save` wrote, or the tables of a saved model."""
        return cls._around(_core.Store.load(os.fspath(folder), thread_count(threads)))

    def save(self, folder: PathLike) -> None:
        """Saves rows, optimizer state and clocks, whole or not at all. Pending gradients are not.

        `folder` must be new, empty or an earlier save of a store.
        """
        self._core.save(os.fspath(folder))

    def table(
        self,
        name: str,
        dim: int,
        optimizer: Optimizer | None = None,
        initializer: Initializer | None = None,
    ) -> Table:
        """Makes a table, or returns the one with this name if its settings are the same.

        The defaults are `Adam()` and `Uniform()`.
        """
        self._core.add_table(json.dumps(table_settings(name, dim, optimizer, initializer)))
        return self[name]

    def step(self) -> None:
        """Updates each row that has gradients, once.

        If a gradient is not finite, this raises ValueError, drops them all and changes no row.
        """
        self._core.step()

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._core.steps()

    @property
    def seed(self) -> int:
        return self._core.seed

    @property
    def threads(self) -> int:
        return self._core.threads

    def _all(self) -> dict[str, Table]:
        for number in range(len(self._tables), self._core.table_count()):
            table = Table(self._core, number)
            self._tables.setdefault(table.name, table)
        return self._tables

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables and name not in self._all():
            raise KeyError(f"the store has no table {name!r}")
        return self._tables[name]

    def __contains__(self, name: object) -> bool:
        return name in self._all()

    def __iter__(self) -> Iterator[str]:
        """The tables' names, in the order of their making."""
        return iter(list(self._all()))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Store cannot be pickled or copied; use save() and Store.load()")
