"""A log of events, as a user hands it over."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _core
from ..._base.arguments import PathLike, seed_value, text, thread_count, whole
from ..._base.face import Face, inner
from ..._base.settled import Settled
from ..._base.sizes import Size, size_in_bytes
from ..event_columns import time_format
from ..formats.bad_rows import Skipped
from ..formats.in_memory import any_array
from ..formats.leaves import single_values
from ..formats.options import Expected, TextOptions
from ..formats.source import Source
from ..formats.split import folded
from ..history.settings import DEFAULT_LENGTH, MOST_LENGTH
from ..joins import read_side_tables, share_text
from ..reading.dataset import MAX_ROWS
from ..schema.choices import Feature
from ..schema.sample import ColumnSample, Sample, take_sample
from ..schema.schema import Schema
from ..schema.selection import Columns, Selector
from ..side_table import SideTable
from .columns import IdColumn
from .description import SIDES, Shape, Sides, by_side, describe
from .log import Log, rows_for
from .sorting import EventColumns, Room, sorted_log


@dataclass(eq=False)
class Unsorted:
    """What is behind `Events`."""

    source: Source
    given: list[str]  # the columns of the user, the item, and the time if there is one
    time_format: str | None = None
    expected: Expected | None = None
    tables: list[SideTable] = field(default_factory=list)
    roles: dict[str, Any] = field(default_factory=dict)
    length: int = DEFAULT_LENGTH
    order: dict[str, Any] = field(default_factory=dict)  # of training
    room: Room = field(default_factory=Room)
    skipped: Skipped | None = None
    known: tuple[object, Log] | None = None  # the last result of `log`

    def __post_init__(self) -> None:
        self.expected = self.expected or Expected(tuple(self.given))
        select = Selector(self.source.first(self.expected))
        self.every, self.names = select.names, list(map(select.one, self.given))
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"the user, the item and the time need a column each: {self.names}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name not in ("known", "_sample")}

    @classmethod
    def of(
        cls,
        given: object,
        schema: Schema,
        text: TextOptions | None = None,
        skipped: Skipped | None = None,
    ) -> "Unsorted":
        """Those behind `Events`, or of any source that has the columns of this model's."""
        if isinstance(given, Events | Unsorted):
            return inner(given) if isinstance(given, Events) else given
        own = Shape.of(schema).columns
        if isinstance(given, Face):
            raise TypeError(f"this model takes Events or their files, not a {type(given).__name__}")
        source = Source(given, text or TextOptions(), None, skipped is not None)
        every = inner(schema).settings["events"]["columns"]
        expected = Expected(tuple(every), complete=True, decimal=inner(schema).settings["decimal"])
        names = own.names
        if own.time is not None and not source.first(expected).has(own.time):
            source.note(f"the events have no column {own.time!r}, so the files' order counts")
            names = names[:2]
        return cls(source, names, own.time_format or None, expected, skipped=skipped)

    def _splits(self) -> list[Any]:
        assert self.expected
        return self.source.splits(self.expected, self.names)

    @functools.cached_property
    def _sample(self) -> Sample:
        return take_sample(self._splits(), self.names)

    @functools.cached_property
    def columns(self) -> EventColumns:
        user, item = (IdColumn.of(name, self._sample, self.source.note) for name in self.names[:2])
        return EventColumns(user, item, *self._time())

    def _time(self) -> tuple[str | None, str]:
        if len(self.names) < 3:
            return None, ""
        times = self._sample.columns[name := self.names[2]]
        if self.time_format or not np.isinf(times.row_numbers()).any():  # numbers sort as they are
            return name, self.time_format or ""
        return name, time_format(name, times, "give --time-format")

    @functools.cached_property
    def sides(self) -> Sides:
        return by_side(self.tables, self.columns)

    def unmatched(self, log: Log) -> dict[str, float]:
        """By their column, the largest share of events that a side table lacks. It says each."""
        shares: dict[str, float] = {}
        for side, name in zip(SIDES, self.names, strict=False):
            for table in self.sides[side]:
                share = 1 - _matched(table, log, side) / int(log.counts.sum())
                shares[name] = max(share, shares.get(name, 0))
                if share:
                    self.source.note(
                        f"{share_text(share)} of the events have no match in "
                        f"{table.origin or f'the side table of {name!r}'}, "
                        "so its columns are missing in those"
                    )
        return shares

    def infer_schema(self) -> Schema:
        samples = (self._sample.columns[name] for name in self.names)
        ids = dict(zip(SIDES, map(_sampled_ids, samples), strict=False))
        return describe(self.columns, self.every, ids, self.sides, self.roles, self.length)

    def log(self, schema: Schema, **room: Any) -> Log:
        """With the keys that this model gives the ids. These events' own `room` comes first."""
        own, names = Shape.of(schema).columns, self.names
        user, item = IdColumn(names[0], own.user.by_value), IdColumn(names[1], own.item.by_value)
        if self.source.refresh() and self.skipped:
            self.skipped.clear()
        if self.known is None or self.known[0] != (user, item, self.source.revision):
            if self.known and self._splits()[0].once:
                raise ValueError("this stream of events has been read for another model")
            given = {name: value for name, value in vars(self.room).items() if value}
            columns = EventColumns(user, item, *self._time())
            of_items = [each for each in self.tables if folded(each.name) == folded(item.name)]
            log = sorted_log(
                self._splits(),
                columns,
                of_items,
                self.skipped,
                dataclasses.replace(self.room, **room | given),
            )
            self.known = (user, item, self.source.revision), log
            if self.skipped:
                self.skipped.tell_counts(self.source.note)
        return self.known[1]


def _matched(table: SideTable, log: Log, side: str) -> int:
    """How many events have a row there."""
    if side == "item":
        ids = log.items.table["id"].chunks
        parts: Any = zip(ids, np.split(log.counts, np.cumsum(list(map(len, ids)))), strict=False)
    else:
        parts = ((users.ids, users.lists.lengths) for users in log)
    return sum(int(counts[rows_for(table, ids)[1]].sum()) for ids, counts in parts)


def _sampled_ids(column: ColumnSample) -> pa.Array:
    """In one array, though files may have different types."""

    def spelled(array: pa.Array, rules: _core.TextRules) -> list[Any]:
        values: list[Any] = single_values(array).to_pylist()
        if rules.delimited:
            return [value and value.strip() for value in values]
        return values

    return any_array([value for chunk in column.chunks for value in spelled(*chunk)])


class Events(Face[Unsorted], Settled):
    """Which `user` chose which `item` at what `time`: the data of `TwoTower` and `SASRec`.

    `source` is anything that a `Dataset` reads, in any order and with repeats. Events with equal
    times keep the files' order, as all do without a `time`. A model reads a user's last
    `history_length` items.

    `join` is a side table or a list of them, whose first column is the user or the item. `dense`,
    `sparse`, `ignore` and `features` give roles to their columns.

    `batch_size` is in users' lists, and by default makes about 1,024 events. Sorting takes at most
    `memory`, and spills into `path`. The other arguments are a `Dataset`'s.
    """

    def __init__(
        self,
        source: object,
        user: str,
        item: str,
        time: str | None = None,
        *,
        time_format: str | None = None,
        history_length: int = DEFAULT_LENGTH,
        join: object = None,
        dense: Columns = None,
        sparse: Columns = None,
        ignore: Columns = None,
        features: Sequence[Feature] = (),
        batch_size: int | None = None,
        seed: int = 0,
        skip_bad_rows: bool = False,
        memory: Size | None = None,
        path: PathLike | None = None,
        threads: int | None = None,
        separator: str | None = None,
        header: bool | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        quotes: bool | None = None,
        filesystem: object = None,
    ) -> None:
        if isinstance(source, Face):
            raise TypeError(
                f"give the files or the table themselves, not a {type(source).__name__}"
            )
        given = [text("user", user), text("item", item), *([text("time", time)] if time else [])]
        if time_format and text("time_format", time_format) and not time:
            raise ValueError("time_format needs a time")
        options = TextOptions(separator, header, decimal, encoding, quotes)
        room = Room(None if memory is None else size_in_bytes(memory), thread_count(threads), path)
        size = None if batch_size is None else whole("batch_size", batch_size, 1, MAX_ROWS)
        self._inner = Unsorted(
            Source(source, options, filesystem, bool(skip_bad_rows)),
            given,
            time_format,
            tables=read_side_tables(join, options, filesystem),
            roles={"dense": dense, "sparse": sparse, "ignore": ignore, "features": features},
            length=whole("history_length", history_length, 1, MOST_LENGTH),
            order={"batch_size": size, "seed": seed_value(seed)},
            room=room,
            skipped=Skipped() if skip_bad_rows else None,
        )

    @functools.cached_property
    def schema(self) -> Schema:
        """Inferred from a sample, on first use."""
        return self._inner.infer_schema()

    def __repr__(self) -> str:
        roles = zip(("user", "item", "time"), self._inner.names, strict=False)
        return f"Events({', '.join(f'{role}={name!r}' for role, name in roles)})"
