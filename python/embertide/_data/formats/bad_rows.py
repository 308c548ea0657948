"""Refuses the rows that cannot be parsed, or counts them as skipped."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ... import _core
from ..._base.messages import Notes, printable
from ..._dist.group import Group
from .split import Split, Task

MOST_MESSAGES = 5


class Skipped:
    """Each bad row and damaged file counts once, however often it is read."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._rows: Counter[int] = Counter()  # by split
        self._damaged: set[int] = set()
        self._messages = 0
        self._note = Notes()

    def add(self, split: int, before: int, rows: int, message: str) -> None:
        """`rows` bad rows follow `before` others in the split. With 0, a part of it is damaged."""
        if rows == 0 and split not in self._damaged:
            self._damaged.add(split)
            self._note(f"skipped the damaged part of {message}")
        if rows == 0 or before + rows <= self._rows[split]:
            return
        self._rows[split] = before + rows
        self._messages += 1
        if self._messages <= MOST_MESSAGES:
            more = f" (and {rows - 1:,} bad rows after it)" if rows > 1 else ""
            self._note(f"skipped {message}{more}")
        else:
            self._note("further bad rows are only counted")

    def record(self) -> dict[str, list[Any]]:
        return {"rows": [*dict(self._rows).items()], "damaged": [*self._damaged]}

    def take_in(self, record: dict[str, list[Any]]) -> None:
        """What another process or run has met. All that read a split meet the same in it."""
        self._rows |= Counter(dict(record["rows"]))
        self._damaged.update(record["damaged"])

    def share(self, group: Group) -> None:
        for record in group.gather(self.record()):
            self.take_in(record)

    def tell_counts(self, note: Notes) -> None:
        if self._rows.total() or self._damaged:
            note(
                f"skipped {self._rows.total():,} bad rows and {len(self._damaged):,} damaged files"
            )

    def counts(self) -> dict[str, int]:
        return {"skipped_rows": self._rows.total(), "damaged_files": len(self._damaged)}


def good_batches(
    number: int, split: Split, tasks: Iterable[Task], skipped: Skipped | None
) -> Iterator[pa.RecordBatch]:
    """Runs a split's tasks here. The engine refuses or reports the rows that cannot be parsed."""
    done = bad = 0
    for chunk in (task() for task in tasks):
        report = functools.partial(skipped.add, number, bad) if skipped else None
        done = _core.check_chunk(chunk, split_info(split), done, report)
        bad += len(chunk.bad_rows)
        if chunk.batch is not None:
            yield chunk.batch


def split_info(split: Split, serial: bool = False) -> _core.SplitInfo:
    rows = split.rows if split.rows_exact else None
    return _core.SplitInfo(printable(split.name), split.unit, rows, split.text, serial)
