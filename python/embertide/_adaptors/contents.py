"""A table's rows and optimizer state as whole arrays, for the frameworks' own ways of saving."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.face import around, inner
from .._dist import shipping
from .._tables.store import Store
from .._tables.stored import Chunk
from .._tables.table import Table
from . import retention

CHUNK_VALUES = 1 << 20
PARTS = ("keys", "weight", "state", "clock")


def check_room(table: Table, rows: int, width: int) -> None:
    if inner(table).link.group and not shipping.under_way.get():
        raise RuntimeError(
            f"table {table.name!r} is sharded, so no process has a copy of it; call the adaptor's "
            "save() in all of them"
        )
    size = rows * (8 + 4 * width)
    if 2 * size > _core.usable_memory() - _core.resident_memory():
        raise MemoryError(
            f"a copy of table {table.name!r} would take {_core.size_text(size)}, over half of the "
            "free memory; the adaptor's save() streams tables to a folder"
        )


def chunk_rows(width: int) -> int:
    return max(CHUNK_VALUES // width, 1)


def _ranges(rows: int, width: int) -> Iterator[slice]:
    size = chunk_rows(width)
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


def whole_rows(table: Table) -> Iterator[Chunk]:
    """With their optimizer state after their weights."""
    stored = inner(table)
    return stored.chunks(chunk_rows(stored.width), stored.width)


def sorted_keys(table: Table) -> NDArray[np.int64]:
    check_room(table, len(table), table.dim)
    chunks = table.chunks(chunk_rows(table.dim))
    return np.sort(np.concatenate([np.empty(0, np.int64), *(keys for keys, _ in chunks)]))


def read_state(table: Table, keys: NDArray[np.int64]) -> NDArray[np.float32]:
    """The optimizer state of keys that all have rows."""
    width = inner(table).width
    check_room(table, len(keys), width - table.dim)
    state = np.empty((len(keys), width - table.dim), np.float32)
    for part in _ranges(len(keys) if state.size else 0, width):
        present, rows = inner(table).present(keys[part].astype(np.uint64), width)
        if len(present) != len(keys[part]):
            raise ValueError(f"rows of table {table.name!r} were removed")
        state[part] = rows[:, table.dim :]
    return state


def write_rows(table: Table, keys: NDArray[np.int64] | range, *blocks: Any) -> None:
    """The blocks, side by side, are weights, or those and all of the optimizer state.

    None for the first stands for the present weights.
    """
    for part in _ranges(len(keys), inner(table).width):
        some = keys[part]
        ids = np.arange(some.start, some.stop) if isinstance(some, range) else some
        parts = [table.lookup(ids, train=False) if b is None else b[part] for b in blocks]
        rows = np.ascontiguousarray(np.hstack(parts), np.float32)
        inner(table).assign(ids.astype(np.uint64), rows)


def read_all(table: Table) -> dict[str, NDArray[Any]]:
    """By the names in PARTS and in retention's, in order of key within each shard."""
    check_room(table, len(table), inner(table).width)
    keys, clock = sorted_keys(table), np.array(inner(table).clock())
    own: list[NDArray[Any]] = [
        keys,
        table.lookup(keys, train=False),
        read_state(table, keys),
        clock,
    ]
    parts = dict(zip(PARTS, own, strict=True)) | retention.read(table, keys)
    if group := inner(table).link.group:
        for name, each in parts.items():
            if each.ndim:
                count = sum(group.gather(len(each)))
                data = b"".join(group.gather_bytes(each.tobytes()))
                parts[name] = np.frombuffer(data, each.dtype).reshape(count, *each.shape[1:])
    return parts


def check_all(table: Table, saved: Mapping[str, NDArray[Any]]) -> None:
    rows = len(saved["keys"] if "keys" in saved else saved["weight"])
    shapes: Sequence[tuple[int, ...]] = [
        (rows,),
        (rows, table.dim),
        (rows, inner(table).width - table.dim),
        (),
    ]
    for name, shape in zip(PARTS, shapes, strict=True):
        if name not in saved:
            continue
        what = f"the {name} for table {table.name!r}"
        if saved[name].shape != shape:
            raise ValueError(f"{what} must have shape {shape}, not {saved[name].shape}")
        if name == "keys" and saved[name].dtype != np.int64:
            raise ValueError(f"{what} must be int64, not {saved[name].dtype}")
        if saved[name].size and not np.isfinite([saved[name].min(), saved[name].max()]).all():
            raise ValueError(f"{what} holds NaN or infinity")
    retention.check(table, saved)


def write_all(table: Table, saved: Mapping[str, NDArray[Any]]) -> None:
    """Replaces the rows with what `check_all` has passed. A lone weight is for ids from 0."""
    count, stored = len(saved["weight"]), inner(table)
    aged = "row_ages" in saved and stored.settings["expire_after"]
    steps = int(saved["store_steps"]) if aged else 0
    # The store's count of steps skips ahead to the saved one, which must age no other table.
    others = _others_that_expire(table) if steps > stored.link.core.steps() else []
    aside = [(each, read_all(each)) for each in others]
    for each in others:
        empty(each)
    empty(table, 0 if "keys" in saved else count)
    if aged:
        stored.link.core.prepare_ages(stored.number, steps)
    blocks = [saved[name] for name in ("weight", "state") if name in saved]
    write_rows(table, saved.get("keys", range(count)), *blocks)
    if "clock" in saved:
        stored.set_clock(int(saved["clock"]))
    retention.write(table, saved)
    for each, parts in aside:
        write_all(each, parts)


def _others_that_expire(table: Table) -> list[Table]:
    store = around(Store, inner(table).link)
    others = (store[name] for name in store if name != table.name)
    expiring = (each for each in others if inner(each).settings["expire_after"])
    return [each for each in expiring if len(each) or len(retention.waiting(each)[0])]


def empty(table: Table, kept: int = 0) -> None:
    """Removes its admission counts, and its rows but those of the ids below `kept`."""
    for keys, _ in table.chunks(chunk_rows(table.dim)):
        table.remove(keys[keys.view(np.uint64) >= kept])
    table.remove(retention.waiting(table)[0])
