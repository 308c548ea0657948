"""What is behind a `Table`: its place in the engine's store, with its optimizer's state."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .link import Link

Chunk = tuple[NDArray[np.int64], NDArray[np.float32]]


class StoredTable:
    """Rows of its `width` have their optimizer state after their `dim` weights."""

    def __init__(self, link: Link, number: int) -> None:
        self.link, self.number = link, number
        self.settings: dict[str, Any] = json.loads(link.core.table_settings(number))
        self.name: str = self.settings["name"]
        self.dim: int = self.settings["dim"]
        self.width = link.core.row_values(number)
        self.has_state = self.width > self.dim

    def clock(self) -> int:
        """How many steps its optimizer has taken."""
        return self.link.core.clock(self.number)

    def set_clock(self, steps: int) -> None:
        self.link.core.set_clock(self.number, steps)

    def assign(self, keys: NDArray[np.uint64], rows: NDArray[np.float32]) -> None:
        self.link.core.assign(self.number, keys, rows)

    def present(self, keys: NDArray[np.uint64], width: int) -> Chunk:
        """Those of the keys that have rows, and the rows. It overwrites `keys`."""
        rows = np.empty((len(keys), width), np.float32)
        count = self.link.core.read_present(self.number, keys, rows)
        return keys[:count].view(np.int64), rows[:count]

    def chunks(self, size: int, width: int) -> Iterator[Chunk]:
        core = self.link.core
        cursor = core.cursor(self.number)
        while len(listed := cursor.next(size)):
            keys, rows = self.present(listed, width)
            if len(keys):
                yield keys, rows
            if self.link.core is not core:
                raise RuntimeError(f"table {self.name!r} was reloaded while it was listed")
