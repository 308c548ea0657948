"""Keeps on disk what is needed again after one pass over the data."""

import os
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

PART_BYTES = 2 << 20


class Spool:
    """A list that is only appended to, and read in order. Its folder is private."""

    def __init__(self, folder: str, name: str) -> None:
        self._path = os.path.join(folder, name)
        self._held: list[NDArray[Any]] = []
        self._held_bytes = 0

    def append(self, item: object) -> None:
        with open(self._path, "ab") as file:
            pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)

    def add_rows(self, rows: NDArray[Any]) -> None:
        """They are joined into items of about `PART_BYTES`."""
        self._held.append(rows)
        self._held_bytes += rows.nbytes
        if self._held_bytes >= PART_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._held:
            self.append(joined(self._held))
        self._held, self._held_bytes = [], 0

    def __iter__(self) -> Iterator[Any]:
        self._flush()
        if not os.path.exists(self._path):
            return
        with open(self._path, "rb") as file:
            while file.peek(1):
                yield pickle.load(file)


def joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """As bytes, since NumPy is slow to join records field by field."""
    return np.concatenate([each.view(np.uint8) for each in parts]).view(parts[0].dtype)
