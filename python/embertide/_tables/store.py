"""A set of tables that step and save together."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base.arguments import PathLike, absolute
from .._base.face import Face, around, inner
from .._base.messages import counted, listed
from .._base.settled import Settled, rate_ways
from .._base.sizes import Size
from .device import Device
from .initializers import Initializer
from .keys import as_keys
from .link import Link
from .optimizers import Optimizer
from .stored import StoredTable
from .table import RowType, Table, table_settings


class Store(Face[Link], Settled):
    """Embedding tables in which any id is a key. Any threads may call it at once.

    `memory`, such as "2GB", is one budget for all tables, their indexes and I/O buffers. Rows that
    do not fit go to a folder inside `path`, or to a temporary one. `seed` settles every new row.
    `threads` defaults to the usable cores. Only `seed` changes a result.

    With `device="cuda"` rows are trained on a GPU, which caches `device_memory` of the hot ones.

    In a job of several processes it is sharded by key, and `memory` is each one's.
    """

    def __init__(
        self,
        memory: Size | None = None,
        path: PathLike | None = None,
        seed: int = 0,
        threads: int | None = None,
        *,
        device: str = "cpu",
        device_memory: Size | None = None,
    ) -> None:
        super().__init__(Link(memory, path, Device(device, device_memory)).create(seed, threads))

    @classmethod
    def _ways(cls) -> dict[str, str]:
        names = ("dim", "optimizer", "initializer", "min_count", "expire_after", "rows")
        of_tables = {name: f"give {name}= to store.table" for name in names}
        return super()._ways() | rate_ways("store.table") | of_tables

    @functools.cached_property
    def _tables(self) -> dict[str, Table]:
        return {}

    @classmethod
    def load(
        cls,
        folder: PathLike,
        memory: Size | None = None,
        path: PathLike | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
        device_memory: Size | None = None,
    ) -> Self:
        """Opens what `save` wrote, or the tables of a saved model, under any budget."""
        return around(
            cls, Link.loaded(absolute(folder), memory, path, Device(device, device_memory), threads)
        )

    def save(self, folder: PathLike) -> None:
        """Saves rows, optimizer state and clocks, whole or not at all. Pending gradients are not.

        `folder` must be new, empty or an earlier save of a store. Only changed rows are written.
        """
        self._inner.save(folder)

    def table(
        self,
        name: str,
        dim: int,
        optimizer: Optimizer | None = None,
        initializer: Initializer | None = None,
        *,
        min_count: int = 1,
        expire_after: int | None = None,
        rows: RowType = "fp32",
    ) -> Table:
        """Makes a table, or returns the one with this name if its settings are the same.

        The defaults are `Adam()` and `Uniform()`. A key gets a row once training lookups have met
        it `min_count` times, and loses it after `expire_after` steps without training.
        With `rows="fp16"`, weights and most optimizer state take 16 bits.
        """
        settings = table_settings(name, dim, optimizer, initializer, min_count, expire_after, rows)
        self._inner.core.add_table(json.dumps(settings))
        return self[name]

    def step(self) -> None:
        """Updates each row that has gradients, once.

        If a gradient is not finite, or a row of fp16 would overflow, this raises ValueError, drops
        all gradients and changes no row.
        """
        self._inner.core.step()

    def prefetch(self, ids: Mapping[str, ArrayLike]) -> None:
        """Starts to read the rows of coming ids, by table name. It never changes a result."""
        self._inner.core.prefetch(
            [
                _core.Ids(inner(self[name]).number, as_keys(each).view(np.int64))
                for name, each in ids.items()
            ]
        )

    def stats(self) -> dict[str, Any]:
        """Where the rows are, and what the tiers have done since the store was opened."""
        return self._inner.stats()

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._inner.core.steps()

    @property
    def seed(self) -> int:
        """The seed from which every new row follows."""
        return self._inner.core.seed

    @property
    def threads(self) -> int:
        """The number of threads that share a call's work."""
        return self._inner.core.threads

    def _all(self) -> dict[str, Table]:
        for number in range(len(self._tables), self._inner.core.table_count()):
            table = Table(StoredTable(self._inner, number))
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

    def __repr__(self) -> str:
        tables = f"tables {listed(list(self))}" if self._all() else "no tables"
        return f"<Store: {tables}, after {counted(self.steps, 'step')}>"

    def _ship(self, _: str) -> tuple[Any, ...]:
        return around, (type(self), self._inner)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Store cannot be pickled or copied; use save() and Store.load()")
