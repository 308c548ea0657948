"""What every source of rows offers."""

import contextlib
import copyreg
import difflib
import functools
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

from ... import _core
from ..._base.messages import Notes, listed, printable
from .files import File
from .leaves import Leaf, extract, is_plain, leaves, vector_leaves

CHUNK_CELLS = 400_000

copyreg.pickle(_core.TextRules, lambda rules: (_core.TextRules, (rules.delimited, rules.mark)))


class DamagedFile(ValueError):
    """A file's bytes are at fault, and not the system that holds them."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"cannot read {name}: {cause}")
        self.cause = cause

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


# Where in a split reading can start, in its format's own numbers. Empty is its beginning.
# Checkpoints hold places, so a change to what one means needs a new `Position.VERSION`.
Place: TypeAlias = Sequence[int]


@dataclass
class Chunk:
    """Consecutive rows. `bad_rows` has the place, among all of them, and the fault of each that
    `batch` lacks. `damage` says why rows after these cannot be read. Reading from `place`, if it
    has one, gives this chunk and those after it, cut as they are now."""

    batch: pa.RecordBatch | None = None
    bad_rows: Sequence[tuple[int, str]] = ()
    damage: str = ""
    place: Place = ()


# Tasks are made in order, and may run at once on several threads.
Task: TypeAlias = Callable[[], Chunk]


@dataclass(frozen=True)
class Request:
    leaves: Sequence[Leaf] | None  # None asks for every column, those met on the way too
    threaded: bool = False  # whether pyarrow may use its own threads
    peek: bool = False  # whether a source that can be read once must keep what it gives
    start: Place = ()  # that of a chunk of an earlier pass

    @property
    def roots(self) -> list[str] | None:
        return None if self.leaves is None else list({leaf.path[0]: 0 for leaf in self.leaves})


def chunk_rows(columns: int) -> int:
    return min(max(CHUNK_CELLS // max(columns, 1), 256), 65536)


def folded(name: str) -> str:
    """Names that differ only in letter case, or in what joins their words, are one."""
    return name.strip().casefold().replace(" ", "_").replace("-", "_")


def natural_order(name: str) -> tuple[list[Any], str]:
    """Sorts c2 before c10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


class Split(ABC):
    """A file or table that gives the same rows each time that it is read."""

    types: pa.Schema
    rows = 0
    rows_exact = False
    unit = "row"
    text = _core.TextRules(False, _core.DecimalMark.unknown)
    serial = False  # whether one thread limits its rate
    once = False  # whether it can be read only once
    open_ended = False  # whether each row names its columns, so that `types` may lack some
    unordered = False  # whether its columns have no order
    loose_lists = False  # whether a single value and a list of one are the same to it
    aliases: Sequence[tuple[str, str]] = ()
    unnamed: Sequence[str] = ()  # the names made up for empty cells of a header
    fault = ""  # that of its first row, if no row that was looked at is good

    def __init__(self, origin: File | str) -> None:
        self.file = origin if isinstance(origin, File) else None
        self.name = origin.name if isinstance(origin, File) else origin
        self.note = self.file.note if self.file else Notes()
        self.serial = bool(self.file and self.file.system)

    @abstractmethod
    def raw_tasks(self, request: Request) -> Iterator[Task]:
        """Their batches hold the requested leaves' columns in their own types, and maybe more."""

    def look_further(self) -> None:  # noqa: B027
        """Adds to `types` the columns that only later rows name."""

    @property
    def bare(self) -> "Split":
        """Without the columns that are added to it."""
        return self

    @functools.cached_property
    def digest(self) -> str:
        return self._digest()

    def _digest(self) -> str:
        assert self.file
        return self.file.digest()

    @functools.cached_property
    def leaves(self) -> list[Leaf]:
        return leaves(self.types)

    @property
    def partitions(self) -> dict[str, str | None]:
        found = self.file.partitions() if self.file else {}
        return {name: value for name, value in found.items() if name not in self.types.names}

    @property
    def columns(self) -> list[str]:
        return [*(leaf.name for leaf in self.leaves), *self.partitions]

    def readable(self) -> set[str]:
        """The folded names of its columns, and of the forms of its vectors."""
        return set(map(folded, [*self.columns, *(each.name for each in vector_leaves(self.types))]))

    def has(self, *columns: str) -> bool:
        return set(map(folded, columns)) <= self.readable()

    def locate(self, columns: Sequence[str]) -> list[Leaf | pa.Scalar]:
        """A leaf for each column, or the value of its partition."""
        by_name = {leaf.name: leaf for leaf in self.leaves}
        counts = Counter(leaf.name for leaf in self.leaves)
        found = [by_name.get(column) or self._look_for(column) for column in columns]
        for leaf in (each for each in found if isinstance(each, Leaf)):
            if counts[leaf.name] > 1:
                raise ValueError(f"{self.name} has {counts[leaf.name]} columns named {leaf.name!r}")
            if leaf.unusable:
                raise ValueError(f"{self.name}, column {leaf.name!r}: {leaf.unusable}")
        return found

    def _look_for(self, column: str) -> Leaf | pa.Scalar:
        every = [*self.leaves, *vector_leaves(self.types)]
        alike = [leaf for leaf in every if folded(leaf.name) == folded(column)]
        if len(alike) == 1:
            return alike[0]
        if self.file and column in (partitions := self.file.partitions(whole_path=True)):
            return pa.scalar(partitions[column], pa.string())
        if not self.open_ended:
            raise ValueError(no_such_column(self.name, column, self.columns))
        self.note(f"{self.name} starts without column {column!r}, which is read as missing")
        return self._absent(column)

    def _absent(self, column: str) -> Leaf:
        return Leaf((column,))

    def tasks(
        self,
        columns: Sequence[str],
        *,
        threaded: bool = False,
        peek: bool = False,
        start: Place = (),
    ) -> Generator[Task, None, None]:
        """Their batches hold these columns, in this order and in types that the engine reads."""
        picker = _Picker(self.name, self.locate(columns))
        wanted = [each for each in picker.places if isinstance(each, Leaf)] or self.leaves[:1]
        for task in self.guarded_tasks(Request(wanted, threaded, peek, start)):
            yield functools.partial(_guarded, functools.partial(picker.run, task))

    def guarded_tasks(self, request: Request) -> Iterator[Task]:
        """Damage becomes a last chunk."""
        try:
            for task in self.raw_tasks(request):
                yield functools.partial(_guarded, task)
        except DamagedFile as error:
            yield functools.partial(Chunk, damage=printable(error.cause))


def _guarded(task: Task) -> Chunk:
    try:
        return task()
    except DamagedFile as error:
        return Chunk(damage=printable(error.cause))


@dataclass
class _Picker:
    source: str
    places: list[Leaf | pa.Scalar]
    _ready: list[pa.Schema] = field(default_factory=list)  # a schema that needs no change

    def run(self, task: Task) -> Chunk:
        chunk = task()
        if chunk.batch is not None and chunk.batch.schema not in self._ready:
            with naming(self.source):
                chunk.batch = self._pick(chunk.batch)
        return chunk

    def _pick(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        fields = batch.schema
        if self.places == [Leaf((name,)) for name in fields.names] and all(
            map(is_plain, fields.types)
        ):
            self._ready = [fields]
            return batch
        if not self.places:
            return batch.select([])
        arrays = []
        for place in self.places:
            if not isinstance(place, Leaf):
                arrays.append(pa.repeat(place, len(batch)))
            elif (index := fields.get_field_index(place.path[0])) < 0:
                arrays.append(pa.nulls(len(batch)))
            else:
                arrays.append(extract(batch.column(index), place))
        return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))


def no_such_column(source: str, column: str, names: Sequence[str]) -> str:
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(column.lower(), by_lower, n=1, cutoff=0.75)
    hint = f" (did you mean {by_lower[close[0]]!r}?)" if close else ""
    return f"{source} has no column {column!r}{hint}; its columns are {listed(names)}"


@contextlib.contextmanager
def naming(source: str, *damage: type[Exception]) -> Iterator[None]:
    """Adds the file to the errors of libraries that do not know it, and to those of `damage`."""
    kinds = (pa.ArrowException, OSError, EOFError, UnicodeError, *damage)
    try:
        yield
    except (MemoryError, DamagedFile):
        raise
    except kinds as error:
        cause = " ".join(str(error).split())[:300]
        # pyarrow raises a bare OSError both for bad bytes and for a server that fails.
        if isinstance(error, OSError) and (
            error.errno or type(error) is not OSError or re.search("AWS|google::|Azure|HDFS", cause)
        ):
            kind = (
                type(error) if isinstance(error, FileNotFoundError | PermissionError) else OSError
            )
            raise kind(f"cannot read {source}: {cause}") from None
        raise DamagedFile(source, cause) from None
