"""What a whole job will take, judged by its first stretch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.face import inner
from ..._model.live import LiveModel
from ..._tables.table import Table
from ..row_sizes import MEMORY_BYTES, RECORD_BYTES, savings, size_of

# Compaction keeps a spill folder within about this many times its live records.
SPILL_FACTOR = 1.55


@dataclass(frozen=True)
class Point:
    """A job's progress. `keys` are this process's, by table."""

    seconds: float
    rows: int
    keys: list[int]


def _keys_at(target: float, rows: list[int], keys: list[int]) -> int:
    """New keys grow as a power of the rows (Heaps' law). That falls on as it has been falling."""
    new = np.maximum(np.subtract(keys[1:], keys[0]), 1)
    if target <= rows[-1] or new[-1] == 1:
        return keys[-1]
    at = np.log2(rows[1:])
    earlier, later = np.diff(np.interp(at[-1] - [2, 1, 0], at, np.log2(new))).clip(0, 1)
    fall = max(earlier - later, 0)  # in each doubling of the rows
    power = max(later - fall / 2, 0)
    doublings = min(math.log2(target / rows[-1]), power / fall if fall else math.inf)
    return keys[0] + round(float(new[-1] * 2 ** (doublings * (power - fall * doublings / 2))))


def project(
    model: LiveModel,
    points: list[Point],
    epoch_rows: int,
    all_rows: int,
    batch_size: int,
    resident: int,
) -> dict[str, Any]:
    """`points` start before the first step. Memory is for one process, and the rest for all."""
    first, last = points[0], points[-1]
    half = min(points, key=lambda each: abs(each.rows - last.rows / 2))
    tables: list[Table] = [model.store[name] for name in model.store]
    processes = model.group.size if model.group else 1
    keys = {}
    for i, table in enumerate(tables):
        rows = min(
            epoch_rows, all_rows, (inner(table).settings["expire_after"] or math.inf) * batch_size
        )
        keys[table.name] = _keys_at(rows, [p.rows for p in points], [p.keys[i] for p in points])

    settings = [inner(each).settings for each in tables]

    def size(counts: list[int], extra: int) -> int:
        return size_of(zip(settings, counts, strict=True), extra)

    stats = model.store.stats()
    held = stats["keys_in_memory"] / max(stats["keys_in_memory"] + stats["keys_on_disk"], 1)
    counts = list(keys.values())
    unlimited = round(resident - held * size(last.keys, MEMORY_BYTES) + size(counts, MEMORY_BYTES))
    spills = unlimited > stats["budget"] or stats["keys_on_disk"] > 0
    saved = size(counts, RECORD_BYTES) * processes + model.core.read_network().nbytes
    steady = half if 0 < half.rows < last.rows else first
    pace = (last.seconds - steady.seconds) / (last.rows - steady.rows)
    return {
        "rows": all_rows,
        "seconds": last.seconds + max(all_rows - last.rows, 0) * pace,
        "keys": sum(counts) * processes,
        "memory": min(unlimited, stats["budget"]),
        "memory_without_spilling": unlimited,
        "disk": round(saved * SPILL_FACTOR) if spills else saved,
        "saved": saved,
        "spills": spills,
        "tables": {name: count * processes for name, count in keys.items()},
        **savings(zip(settings, counts, strict=True)),
    }
