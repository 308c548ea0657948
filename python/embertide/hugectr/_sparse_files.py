"""HugeCTR's sparse model: a folder of bare arrays, read and written a chunk at a time."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._adaptors import contents
from .._base.face import inner
from .._base.output import replacing_folder
from .._tables.table import Table
from ._optimizer import STATE_FILES

_KNOWN = {"key", "slot_id", "emb_vector", *(name for each in STATE_FILES.values() for name in each)}


def holds_rows(folder: str) -> bool:
    """An absent or empty folder stands for a table that starts afresh."""
    return os.path.exists(folder) and any(
        os.path.getsize(os.path.join(folder, name)) for name in _KNOWN & set(os.listdir(folder))
    )


def check_replaceable(folder: str) -> None:
    if os.path.exists(folder) and (others := set(os.listdir(folder)) - _KNOWN):
        raise ValueError(f"cannot save a sparse model to {folder}: it holds {min(others)!r}")


class SparseModel:
    """With several tables, or if `localized`, each is a slot's.

    HugeCTR's state is ours times `unit`.
    """

    def __init__(
        self, tables: Sequence[Table], localized: bool, state_files: Sequence[str], unit: float
    ) -> None:
        self._tables, self._localized = tables, localized
        self._state_files, self._unit = state_files, np.float32(unit)
        self._dim = tables[0].dim
        self._chunk = max(contents.CHUNK_VALUES // inner(tables[0]).width, 1)

    def _chunks(self, folder: str) -> Iterator[dict[str, NDArray[Any]]]:
        """State is left out unless all of its files are there."""
        state = [each for each in self._state_files if os.path.exists(os.path.join(folder, each))]
        state *= len(state) == len(self._state_files)
        widths = dict.fromkeys(["key", *["slot_id"] * self._localized], 8)
        widths |= dict.fromkeys(["emb_vector", *state], 4 * self._dim)
        with contextlib.ExitStack() as stack:
            files = {n: stack.enter_context(open(os.path.join(folder, n), "rb")) for n in widths}
            count = os.path.getsize(files["key"].name) // 8
            for name, file in files.items():
                if (size := os.path.getsize(file.name)) != count * widths[name]:
                    raise ValueError(
                        f"{file.name} has {size:,} bytes, but {count:,} keys with rows of "
                        f"{self._dim} need {count * widths[name]:,}"
                    )
            for first in range(0, count, self._chunk):
                rows = min(self._chunk, count - first)
                yield {
                    name: np.fromfile(file, "<i8", rows)
                    if name in ("key", "slot_id")
                    else np.fromfile(file, "<f4", rows * self._dim).reshape(rows, -1)
                    for name, file in files.items()
                }

    def check(self, folder: str) -> None:
        """Reads all of it, so that a load that starts also ends."""
        for chunk in self._chunks(folder):
            for name, values in chunk.items():
                if name == "slot_id" and values.view(np.uint64).max() >= len(self._tables):
                    raise ValueError(f"{folder} has a slot_id beyond its {len(self._tables)} slots")
                if not np.isfinite(values).all():
                    raise ValueError(f"{os.path.join(folder, name)} holds NaN or infinity")

    def load(self, folder: str) -> None:
        """Its rows replace those of the tables."""
        for table in self._tables:
            for keys, _ in table.chunks(self._chunk):
                table.remove(keys)
        for chunk in self._chunks(folder):
            keys, slots = chunk.pop("key"), chunk.pop("slot_id", None)
            blocks = [chunk.pop("emb_vector"), *(each / self._unit for each in chunk.values())]
            for slot in (0,) if slots is None else np.unique(slots):
                own = slice(None) if slots is None else slots == slot
                contents.write_rows(self._tables[slot], keys[own], *(each[own] for each in blocks))

    def save(self, folder: str) -> None:
        """The earlier folder stays until the new one is whole."""
        check_replaceable(folder := os.path.realpath(folder))
        with replacing_folder(folder) as draft:
            self._write(draft)

    def _write(self, folder: str) -> None:
        names = ["key", "emb_vector", *self._state_files, *["slot_id"] * self._localized]
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open(os.path.join(folder, name), "wb")) for name in names]
            for slot, table in enumerate(self._tables):
                for keys, rows in contents.whole_rows(table):
                    weights, *state = np.hsplit(rows, 1 + len(self._state_files))
                    state = [each * self._unit for each in state]
                    arrays: list[np.ndarray] = [keys, weights, *state, np.full_like(keys, slot)]
                    for file, array in zip(files, arrays, strict=False):
                        file.write(array.tobytes())
            for file in files:
                file.flush()
                os.fsync(file.fileno())
