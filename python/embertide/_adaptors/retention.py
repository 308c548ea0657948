"""What a copy of a table needs beside its rows, to admit and expire ids as the table would."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.face import inner
from .._tables.table import Table

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

# Each is there only if the table's settings call for it. The waiting ids are not yet admitted.
PARTS = ("row_ages", "store_steps", "waiting_keys", "waiting_counts", "waiting_ages")
MOST_COUNT = 10**6
MOST_STEPS = 2**40 - 1
CHUNK_KEYS = 1 << 18


def waiting(table: Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """This process's keys that await admission, in order, and their counts."""
    core, number = inner(table).link.core, ~inner(table).number
    found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
    cursor = core.cursor(number) if inner(table).settings["min_count"] > 1 else None
    while cursor and len(keys := cursor.next(CHUNK_KEYS)):
        counts = np.empty((len(keys), 1), np.float32)
        present = core.read_present(number, keys, counts)
        found.append((keys[:present].view(np.int64), counts[:present, 0].astype(np.int64)))
    all_keys, all_counts = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(all_keys)
    return all_keys[order], all_counts[order]


def read(table: Table, keys: NDArray[np.int64]) -> dict[str, NDArray[np.int64]]:
    """`keys` are those of its rows."""
    stored, found = inner(table), {}
    core, expires = stored.link.core, stored.settings["expire_after"]
    if expires:
        found["row_ages"] = core.ages(stored.number, keys.view(np.uint64))
        found["store_steps"] = np.array(core.steps())
    if stored.settings["min_count"] > 1:
        found["waiting_keys"], found["waiting_counts"] = waiting(table)
        if expires:
            found["waiting_ages"] = core.ages(~stored.number, found["waiting_keys"].view(np.uint64))
    return found


def check(table: Table, saved: Arrays) -> None:
    steps = int(saved["store_steps"].max(initial=0)) if "store_steps" in saved else 0
    # For each part: the one whose shape it has, those that it needs, and its range.
    rules: dict[str, tuple[str, list[str], int, int]] = {
        "store_steps": ("clock", ["row_ages"], 0, MOST_STEPS),
        "row_ages": ("keys", ["store_steps"], 0, steps),
        "waiting_keys": ("waiting_counts", [], -(2**63), 2**63 - 1),
        "waiting_counts": ("waiting_keys", [], 1, MOST_COUNT),
        "waiting_ages": ("waiting_keys", ["store_steps"], 0, steps),
    }
    for name in (name for name in rules if name in saved):
        (like, needed, least, most), values = rules[name], saved[name]
        what = f"the {name} for table {table.name!r}"
        if absent := [each for each in (like, *needed) if each not in saved]:
            raise ValueError(f"{what} must come with its {absent[0]}")
        shape = () if like == "clock" else (saved[like].size,)
        if values.shape != shape or values.dtype != np.int64:
            raise ValueError(f"{what} must be int64 of shape {shape}")
        if values.size and not least <= values.min() <= values.max() <= most:
            raise ValueError(f"{what} must be from {least} to {most}")


def write(table: Table, saved: Arrays) -> None:
    """After the rows. It passes over what the table's settings have no use for."""
    stored = inner(table)
    core, aged = stored.link.core, [(stored.number, "keys", "row_ages")]
    if stored.settings["min_count"] > 1 and "waiting_keys" in saved:
        counts = saved["waiting_counts"].astype(np.float32)[:, None]
        core.assign(~stored.number, saved["waiting_keys"].astype(np.uint64), counts)
        aged.append((~stored.number, "waiting_keys", "waiting_ages"))
    for number, keys, ages in aged:
        if stored.settings["expire_after"] and ages in saved:
            core.set_ages(number, saved[keys].astype(np.uint64), np.ascontiguousarray(saved[ages]))
