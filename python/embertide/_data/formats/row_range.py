"""Some of a file's rows."""

import contextlib
import functools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa

from .leaves import Leaf
from .split import Chunk, Request, Split, Task


class RowRange(Split):
    """The rows from `first` to before `end`, bad ones included, whatever the file gains meanwhile.

    Counting them takes the chunks in order, so one thread parses.
    """

    def __init__(self, whole: Split, first: int, end: int | None) -> None:
        super().__init__(whole.file or whole.name)
        self._whole, self._first, self._end = whole, first, end
        self.types, self.unit, self.text = whole.types, whole.unit, whole.text
        self.name += f" (counting after its first {first:,} rows)" * (first > 0)

    def locate(self, columns: Sequence[str]) -> list[Leaf | pa.Scalar]:
        return self._whole.locate(columns)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        return self._within(self._whole.raw_tasks(request))

    def tasks(self, columns: Sequence[str], **how: Any) -> Generator[Task, None, None]:
        with contextlib.closing(self._whole.tasks(columns, **how)) as tasks:
            yield from self._within(tasks)

    def _within(self, tasks: Iterator[Task]) -> Iterator[Task]:
        passed = 0
        for chunk in (task() for task in tasks):
            rows = len(chunk.bad_rows) + (0 if chunk.batch is None else len(chunk.batch))
            first = min(max(self._first - passed, 0), rows)
            end = rows if self._end is None else min(self._end - passed, rows)
            passed += rows
            is_last = self._end is not None and passed >= self._end
            if first < end or chunk.damage:
                damage = "" if is_last else chunk.damage
                yield functools.partial(_cut, chunk, first, end, damage)
            if is_last:
                return


def _cut(chunk: Chunk, first: int, end: int, damage: str) -> Chunk:
    bad = [(place - first, fault) for place, fault in chunk.bad_rows if first <= place < end]
    start = first - sum(place < first for place, _ in chunk.bad_rows)
    batch = None if chunk.batch is None else chunk.batch.slice(start, end - first - len(bad))
    return Chunk(batch, bad, damage)
