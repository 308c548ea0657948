"""Splits with further columns, which follow from their own."""

import bisect
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence

import pyarrow as pa

from ... import _core
from .leaves import Leaf
from .split import Chunk, Place, Request, Split, Task, folded

ADDED_BYTES = 2 << 20  # to one chunk
NARROW_BYTES = 32  # a row that gains no more is not worth cutting a chunk for
_COPIED = (
    *("types", "rows", "rows_exact", "unit", "text", "serial", "once"),
    *("open_ended", "unordered", "loose_lists", "unnamed", "aliases", "fault", "file", "note"),
)


class Addition(ABC):
    """Makes the columns `names` for each row from that row alone, on any thread."""

    names: Sequence[str]
    row_bytes: float  # about what they take
    frugal = True  # whether the files that it has mapped must not stay in memory

    @abstractmethod
    def needs(self, has: Callable[[str], bool]) -> list[str]:
        """The columns to make them from, of data that `has` some."""

    @abstractmethod
    def make(
        self, names: Sequence[str], given: Sequence[pa.Array], rules: _core.TextRules, peek: bool
    ) -> list[pa.Array]:
        """`given` has what it needs. With `peek`, the rows are only a sample."""


class Renamed(Addition):
    """`apart` has new names, by the folded old ones, for what it makes and what it needs."""

    def __init__(self, addition: Addition, apart: Mapping[str, str]) -> None:
        self._addition, self._apart = addition, apart
        self._old = {apart[folded(n)]: n for n in addition.names if folded(n) in apart}
        self.names, self.row_bytes = list(self._old), addition.row_bytes

    def _new(self, name: str) -> str:
        return self._apart.get(folded(name), name)

    def needs(self, has: Callable[[str], bool]) -> list[str]:
        return list(map(self._new, self._addition.needs(lambda name: has(self._new(name)))))

    def make(
        self, names: Sequence[str], given: Sequence[pa.Array], rules: _core.TextRules, peek: bool
    ) -> list[pa.Array]:
        self._addition.frugal = self.frugal
        return self._addition.make([self._old[name] for name in names], given, rules, peek)


class ExtendedSplit(Split):
    """A column that the split has itself is read from there. `types` has only those."""

    def __init__(self, split: Split, addition: Addition) -> None:
        super().__init__(split.name)
        vars(self).update({name: getattr(split, name) for name in _COPIED})
        self._split, self._addition = split, addition
        own = split.readable()
        self._added = {folded(name): name for name in addition.names if folded(name) not in own}

    @property
    def bare(self) -> Split:
        return self._split.bare

    @property
    def columns(self) -> list[str]:
        return [*self._split.columns, *self._added.values()]

    def _digest(self) -> str:
        return self._split.digest

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        return self._split.raw_tasks(request)

    def _divided(self, columns: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
        """Those to read, those to make, and those to make them from."""
        added = [name for name in columns if folded(name) in self._added]
        needs = self._addition.needs(self._split.has) if added else []
        read = [name for name in (*columns, *needs) if name not in added]
        return list(dict.fromkeys(read)), added, needs

    def locate(self, columns: Sequence[str]) -> list[Leaf | pa.Scalar]:
        read = self._divided(columns)[0]
        found = dict(zip(read, self._split.locate(read), strict=True))
        return [found.get(name, Leaf((name,))) for name in columns]

    def tasks(
        self,
        columns: Sequence[str],
        *,
        threaded: bool = False,
        peek: bool = False,
        start: Place = (),
    ) -> Generator[Task, None, None]:
        read, added, needs = self._divided(columns)
        if not added:
            yield from self._split.tasks(columns, threaded=threaded, peek=peek, start=start)
            return
        names = [self._added[folded(name)] for name in added]

        def extend(task: Task) -> Chunk:
            chunk = task()
            if chunk.batch is not None:
                arrays = dict(zip(read, chunk.batch.columns, strict=True))
                made = self._addition.make(names, [arrays[n] for n in needs], self.text, peek)
                arrays.update(zip(added, made, strict=True))
                chunk.batch = pa.record_batch([arrays[n] for n in columns], [""] * len(columns))
            return chunk

        width = self._addition.row_bytes
        for task in self._split.tasks(read, threaded=threaded, peek=peek, start=start):
            parts = [task] if width <= NARROW_BYTES else _cut(task(), int(ADDED_BYTES / width) + 1)
            for part in parts:
                yield functools.partial(extend, part)


def _cut(chunk: Chunk, rows: int) -> Iterator[Task]:
    """Into chunks of at most so many good rows."""
    batch, bad = chunk.batch, list(chunk.bad_rows)
    count = 0 if batch is None else len(batch)
    good_before = [place - number for number, (place, _) in enumerate(bad)]
    for first in range(0, max(count, 1), rows):
        last = first + rows >= count
        low = bisect.bisect_left(good_before, first)
        high = len(bad) if last else bisect.bisect_left(good_before, first + rows)
        yield functools.partial(
            Chunk,
            None if batch is None else batch[first : first + rows],
            [(place - first - low, fault) for place, fault in bad[low:high]],
            chunk.damage if last else "",
            () if first else chunk.place,
        )
