"""HugeCTR's sparse model: a folder of bare arrays, read and written a chunk at a time."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._adaptors import contents
from .._base.face import inner
from .._base.output import replacing, replacing_folder
from .._dist.group import Group, by_leader
from .._tables.table import Table
from ._optimizer import STATE_FILES, StateUnit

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
    """If it is `localized`, each table is a slot's. In a job, all processes make each call."""

    def __init__(
        self,
        tables: Sequence[Table],
        localized: bool,
        state_files: Sequence[str],
        units: Sequence[StateUnit],
    ) -> None:
        self._tables, self._localized = tables, localized
        self._state_files, self._units = state_files, units
        self._dim, self._group = tables[0].dim, inner(tables[0]).link.group
        self._chunk = contents.chunk_rows(inner(tables[0]).width)
        self._loaded: str | None = None  # the folder whose keys a file of state goes with

    def _chunks(self, folder: str) -> Iterator[dict[str, NDArray[Any]]]:
        """State is left out unless all of its files are there."""
        has_state = all(os.path.exists(os.path.join(folder, each)) for each in self._state_files)
        state = self._state_files if has_state else ()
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
            contents.empty(table)
        for chunk in self._chunks(folder):
            self._assign(chunk, [chunk[name] for name in self._state_files if name in chunk])
        self._loaded = os.path.abspath(folder)

    def _assign(self, chunk: dict[str, NDArray[Any]], state: Sequence[NDArray[np.float32]]) -> None:
        """Without `emb_vector`, the rows keep their weights."""
        slots = chunk.get("slot_id")
        state = [unit.ours(each) for unit, each in zip(self._units, state, strict=False)]
        for slot in (0,) if slots is None else np.unique(slots):
            own = slice(None) if slots is None else slots == slot
            weights = chunk["emb_vector"][own] if "emb_vector" in chunk else None
            blocks = (each[own] for each in state)
            contents.write_rows(self._tables[slot], chunk["key"][own], weights, *blocks)

    def _states(self, path: str) -> Iterator[tuple[dict[str, NDArray[Any]], list[NDArray[Any]]]]:
        """The keys of the folder that was loaded, and their state in an `_opt_sparse_` file."""
        if self._loaded is None:
            raise ValueError(f"{path} has no keys, so call load_sparse_weights before it is loaded")
        count, kinds = os.path.getsize(f"{self._loaded}/key") // 8, len(self._state_files)
        if (size := os.path.getsize(path)) != 4 * (wanted := kinds * count * self._dim):
            raise ValueError(
                f"{path} has {size:,} bytes, but the keys in {self._loaded} need {4 * wanted:,}; "
                "one that HugeCTR wrote is in its GPUs' own order, which no file tells"
            )
        first = 0
        for chunk in self._chunks(self._loaded) if wanted else ():
            shape = chunk.pop("emb_vector").shape
            starts = (4 * self._dim * (kind * count + first) for kind in range(kinds))
            parts = [np.fromfile(path, "<f4", shape[0] * self._dim, offset=at) for at in starts]
            yield chunk, [each.reshape(shape) for each in parts]
            first += shape[0]

    def check_state(self, path: str) -> None:
        if not all(np.isfinite(state).all() for _, state in self._states(path)):
            raise ValueError(f"{path} holds NaN or infinity")

    def load_state(self, path: str) -> None:
        for chunk, state in self._states(path):
            self._assign(chunk, state)

    def save(self, folder: str, state_path: str | None) -> None:
        """Rank 0 writes. The earlier folder stays until the new one is whole."""
        folder = os.path.realpath(folder)
        names = ["key", "emb_vector", *self._state_files, *["slot_id"] * self._localized]
        files: list[BinaryIO] = []
        with contextlib.ExitStack() as stack:

            def begin() -> None:
                check_replaceable(folder)
                draft = stack.enter_context(replacing_folder(folder))
                paths = (os.path.join(draft, name) for name in names)
                files.extend(stack.enter_context(open(path, "wb")) for path in paths)

            def write(slot: int, parts: list[bytes]) -> None:
                for part in filter(None, parts):
                    for file, array in zip(files, self._arrays(slot, part), strict=False):
                        file.write(array.tobytes())

            def end() -> None:
                for file in files:
                    file.flush()
                    os.fsync(file.fileno())
                stack.close()
                if state_path:
                    _join([os.path.join(folder, name) for name in self._state_files], state_path)

            by_leader(self._group, begin)
            for slot, table in enumerate(self._tables):
                for parts in _at_leader(table, self._group):
                    by_leader(self._group, functools.partial(write, slot, parts))
            by_leader(self._group, end)

    def _arrays(self, slot: int, part: bytes) -> list[NDArray[Any]]:
        width = inner(self._tables[slot]).width
        keys = np.frombuffer(part, np.int64, len(part) // (8 + 4 * width))
        rows = np.frombuffer(part, np.float32, offset=keys.nbytes).reshape(-1, width)
        weights, *state = np.hsplit(rows, 1 + len(self._units))
        state = [unit.theirs(each) for unit, each in zip(self._units, state, strict=True)]
        return [keys, weights, *state, np.full_like(keys, slot)]


def _at_leader(table: Table, group: Group | None) -> Iterator[list[bytes]]:
    """Gives rank 0 a chunk of each process at a time, as its keys and then its whole rows."""
    own = (keys.tobytes() + rows.tobytes() for keys, rows in contents.whole_rows(table))
    if group is None:
        yield from ([part] for part in own)
        return
    while any(group.gather(bool(part := next(own, b"")))):
        yield group.core.swap([part, *[b""] * (group.size - 1)])


def _join(paths: Sequence[str], out: str) -> None:
    with replacing(out) as draft, open(draft, "wb") as joined:
        for path in paths:
            with open(path, "rb") as file:
                shutil.copyfileobj(file, joined)
