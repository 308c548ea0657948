"""Users' events in a mapped file, in order of user and time. See docs/formats.md."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..attachable import RESIDENT_BYTES, Trailer, written
from ..formats.sorted_runs import Keys
from ..workbench import workbench

EVENT = np.dtype([("user", "<u8"), ("time", "<f8"), ("item", "<u8")])

Records = NDArray[np.void]

_TRAILER = Trailer("log of events", "8s", 1, b"etevents")  # with the events' digest
_BATCH_ROWS = 1 << 16
_ROWS = pa.schema(
    {"who": pa.uint64(), "instant": pa.float64(), "item": pa.uint64(), "place": pa.int64()}
)
_LAST = "QUALIFY row_number() OVER (PARTITION BY who ORDER BY instant DESC, place DESC) <= {}"
_AFTER_PAST = (
    "SELECT who, instant, item FROM (FROM past UNION ALL (FROM own {})) "
    "ORDER BY who, instant, place"
)


class EventLog:
    """`path` is a file to attach to a model, for as long as this object lives, or else None."""

    def __init__(self, mapped: NDArray[np.uint8]) -> None:
        self.digest: bytes = _TRAILER.value_in(mapped)
        self._bytes = mapped[: -_TRAILER.size]
        if len(self._bytes) % EVENT.itemsize:
            raise ValueError("this is not a log of events")
        self.path: str | None = None

    def __len__(self) -> int:
        return len(self._bytes) // EVENT.itemsize

    @classmethod
    def written(cls, batches: Iterable[pa.RecordBatch]) -> Self:
        def write(file: IO[bytes]) -> None:
            digest = hashlib.sha256()
            for batch in batches:
                records = np.rec.fromarrays([each.to_numpy() for each in batch.columns], EVENT)
                digest.update(content := records.tobytes())
                file.write(content)
            file.write(_TRAILER.packed(digest.digest()[:8]))

        return written(write, cls)

    def items_before(
        self, users: Keys, times: NDArray[np.float64], length: int, frugal: bool
    ) -> pa.Array:
        """For each user, a list of the keys of up to `length` items from before its time."""
        unmap = frugal and len(self._bytes) > RESIDENT_BYTES
        offsets, items = _core.items_before(self._bytes, users, times, length, unmap)
        return pa.LargeListArray.from_arrays(offsets, items)

    def parts(self) -> Iterator[Records]:
        records = self._bytes.view(EVENT)
        for start in range(0, len(records), _BATCH_ROWS):
            part = records[start : start + _BATCH_ROWS].copy()
            _core.unmap_pages(self._bytes)
            yield part


def sorted_logs(
    events: Iterable[Records], past: EventLog | None, length: int, memory: int | None, threads: int
) -> tuple[EventLog, EventLog]:
    """A log for the rows that the `events` are from, and one for a model to keep.

    Both have each user's last `length` events of the `past` that are not among `events`. The second
    has only the last `length` of those. Given as the past of the same events, it leads to the same
    two logs, which is what lets a run resume.
    """
    with workbench(memory, threads) as bench:
        _load(bench, "own", events, 0)
        _load(bench, "saved", past.parts() if past else (), -len(past or ()))
        last = _LAST.format(length)
        bench.execute(
            f"CREATE TEMP TABLE past AS FROM saved ANTI JOIN own USING (who, instant, item) {last}"
        )
        whole, kept = (
            EventLog.written(bench.sql(_AFTER_PAST.format(rule)).to_arrow_reader(_BATCH_ROWS))
            for rule in ("", last)
        )
    return whole, kept


def _load(bench: Any, table: str, parts: Iterable[Records], place: int) -> None:
    """`place` numbers the first. The parts are made on this thread, which keeps their errors."""
    bench.from_arrow(_ROWS.empty_table()).create(table)
    for part in parts:
        columns = [np.ascontiguousarray(part[name]) for name in EVENT.names or ()]
        places = np.arange(place, place := place + len(part))
        bench.from_arrow(pa.table([*columns, places], schema=_ROWS)).insert_into(table)
