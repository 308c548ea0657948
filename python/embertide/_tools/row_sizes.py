"""What keys take in memory and on disk, and what compact rows would save of that."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from .. import _core

# Tables' settings, each with a count of keys.
Counted: TypeAlias = Iterable[tuple[Mapping[str, Any], int]]

# Beyond a row's values: its header and index in memory, and its header and checksum on disk.
MEMORY_BYTES, RECORD_BYTES = 31, 20


def size_of(tables: Counted, extra: int) -> int:
    return sum(keys * (_core.row_bytes(json.dumps(each)) + extra) for each, keys in tables)


def _compact(table: Mapping[str, Any]) -> dict[str, Any]:
    """Only Adam gives way to its row-wise form, which learns alike at the same rate."""
    optimizer = table["optimizer"]
    by_row = {"type": "rowwise_adam"} if optimizer["type"] == "adam" else {}
    # The size does not depend on the initializer, and fp16 may not hold what it draws.
    start = {"type": "constant", "value": 0}
    return {**table, "rows": "fp16", "optimizer": optimizer | by_row, "initializer": start}


def savings(tables: Counted) -> dict[str, Any]:
    """As a result's member `compact_rows`, which is absent if they would save nothing."""
    now = list(tables)
    then = [(_compact(each), keys) for each, keys in now]
    memory, compact = size_of(now, MEMORY_BYTES), size_of(then, MEMORY_BYTES)
    if compact >= memory:
        return {}
    flags = {
        "--rows fp16": any(each.get("rows") != "fp16" for each, _ in now),
        "--table-optimizer rowwise_adam": any(t["optimizer"]["type"] == "adam" for t, _ in now),
    }
    needed = " ".join(flag for flag, new in flags.items() if new)
    return {"compact_rows": {"flags": needed, "memory": memory, "compact_memory": compact}}


def savings_text(found: Mapping[str, Any]) -> str:
    before, after = _core.size_text(found["memory"]), _core.size_text(found["compact_memory"])
    return f"{found['flags']} would hold all keys in {after} of memory, in place of {before}"
