"""A log as training data: stretches of each user's items, and the items to pick from."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _core
from ..._base.face import around, inner
from ..formats.split import Chunk, Request, Split, Task
from ..reading.data import Data
from ..reading.dataset import Dataset
from ..reading.reader import Reading
from ..schema.schema import Schema
from .description import Shape, Sides
from .lists import Mask
from .log import Log, Users, attributes

BATCH_EVENTS = 1024
MOST_HELD = 25_000
ITEM_ROWS = 1 << 16
_COUNT = "(count of events)"


def held_out(log: Log, first: int, users: Users) -> Mask:
    """Whose last event can be held out, among the log's users from the `first`."""
    stride = math.ceil(len(log.users.keys) / MOST_HELD)
    drawn: Mask = np.arange(first, first + len(users)) % stride == 0
    return drawn & (users.lists.lengths >= 3)


def user_columns(shape: Shape, sides: Sides, users: Users, history: pa.Array) -> dict[str, Any]:
    keys = pa.array(users.keys, mask=np.asarray(users.ids.is_null()))
    own = {shape.history: history, shape.columns.user.name: keys}
    return own | attributes(sides["user"], users.ids)


def item_columns(shape: Shape, sides: Sides, log: Log, places: Any) -> dict[str, Any]:
    own = {shape.columns.item.name: pa.array(log.items.keys[places])}
    return own | attributes(sides["item"], log.item_ids(places))


class Windows(Split):
    """Each row has up to `length + 1` items, as places among those with events. A user's windows
    end where the next begins, so that every event but the first is predicted once."""

    rows_exact = True

    def __init__(self, shape: Shape, log: Log, sides: Sides, holds_out: bool) -> None:
        super().__init__("the events")
        self._shape, self._log, self._sides, self._holds_out = shape, log, sides, holds_out
        self._places = np.cumsum(log.counts > 0) - 1
        self.rows = self.events = 0
        for first in log.groups:
            answers = self._users(first).lists.lengths - 1
            self.rows += int((-(-answers // shape.length)).sum())
            self.events += int(answers.sum())
        self.types = self._rows(0).schema

    def _digest(self) -> str:
        sides = (table.digest for tables in self._sides.values() for table in tables)
        return self._log.digest() + "".join(sides)

    def _users(self, first: int) -> Users:
        users = self._log.group(first)
        held = held_out(self._log, first, users) & self._holds_out
        return users.having(users.lists.without_last(held))

    def _rows(self, first: int) -> pa.RecordBatch:
        users, length = self._users(first), self._shape.length
        lists = users.lists
        counts = -((1 - lists.lengths) // length)
        owners = np.repeat(np.arange(len(users)), counts)
        later = np.cumsum(counts)[owners] - 1 - np.arange(len(owners))
        ends = lists.offsets[1:][owners] - later * length
        windows = lists.spans(np.maximum(ends - length - 1, lists.offsets[:-1][owners]), ends)
        rows = Users(users.keys[owners], users.ids.take(owners), windows)
        columns = user_columns(self._shape, self._sides, rows, windows.arrow(self._places))
        return pa.record_batch(columns)

    def _chunk(self, first: int) -> Chunk:
        return Chunk(self._rows(first), place=(first,))

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        for first in self._log.groups:
            if first >= (request.start[0] if request.start else 0):
                yield functools.partial(self._chunk, first)


def read_catalogue(shape: Shape, log: Log, sides: Sides, negatives: int) -> _core.Catalogue:
    """Of the items with events. To be drawn as a negative would only harm a new one."""
    seen = np.flatnonzero(log.counts)

    def batches() -> Iterator[pa.RecordBatch]:
        for places in np.split(seen, range(ITEM_ROWS, len(seen), ITEM_ROWS)):
            counts = {_COUNT: pa.array(log.counts[places])}
            yield pa.record_batch(item_columns(shape, sides, log, places) | counts)

    schema = Schema(inner(shape.part("item")).settings | {"weight": _COUNT})
    reading = inner(Dataset(batches, world_size=1)).open(schema, _core.Targets.weighted_labels)
    return _core.Catalogue.read(reading.source, reading.schema, negatives)


@dataclass
class _WithCatalogue(Reading):
    catalogue: _core.Catalogue | None = None

    def feed(self, model: _core.Model, order: _core.ReadOrder) -> _core.Feed:
        return _core.Feed(model, self.source, order, self.schema, self.targets, self.catalogue)


@dataclass(eq=False)
class _WindowData(Data):
    """What it counts as rows are events."""

    catalogue: _core.Catalogue | None = None

    @property
    def batch_rows(self) -> int:
        windows: Any = self.choices.first
        return math.ceil(self.batch_size * float(windows.events / windows.rows))

    def open(self, schema: Schema, targets: _core.Targets, *more: Any, **named: Any) -> Reading:
        lists = super().open(Shape.of(schema).part("user"), _core.Targets.none, *more, **named)
        windows: Any = self.choices.first
        parts = lists.source, lists.schema, lists.targets
        return _WithCatalogue(*parts, rows=windows.events, catalogue=self.catalogue)


def training_data(
    windows: Windows, catalogue: _core.Catalogue, batch_size: int | None, **order: Any
) -> Dataset:
    """`order` are arguments of a `Dataset`."""
    size = batch_size or max(round(BATCH_EVENTS * windows.rows / windows.events), 1)
    plain = inner(Dataset(windows, None, size, **order))
    fields = {each.name: getattr(plain, each.name) for each in dataclasses.fields(plain)}
    return around(Dataset, _WindowData(**fields, catalogue=catalogue))
