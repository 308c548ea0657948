"""Turns what a caller gives, such as ids and sources of events, into a retriever's questions."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..._base.messages import note
from ..._base.progress import Progress
from ..._base.results import Evaluation
from ..._data.events.columns import IdColumn
from ..._data.events.events import Unsorted
from ..._data.events.lists import Lists, Places
from ..._data.events.log import Log, Users
from ..._data.formats.bad_rows import Skipped
from ..._data.formats.files import File
from ..._data.formats.in_memory import any_array, as_table, is_one_value, is_table
from ..._data.formats.options import TextOptions
from ..._data.formats.sorted_runs import Keys
from ..._data.formats.split import folded
from ..analysis.evaluation import Questions
from .quality import K, later_cases, measure
from .retriever import Retriever, Search
from .towers import Towers

__all__ = ["Asking", "Retriever", "Towers"]


class Asking:
    """One call's questions. `room` is for sorting events."""

    def __init__(self, retriever: Retriever, room: dict[str, Any]) -> None:
        self._retriever, self._schema, self.room = retriever, retriever.towers.schema, room
        self.text, self.skips = TextOptions(), False  # for events that are a bare source
        self.files: list[File] = []  # that have been read
        self._log, self._columns = retriever.log, retriever.towers.shape.columns

    def log_of(self, events: object) -> Log:
        given = Unsorted.of(events, self._schema, self.text, Skipped() if self.skips else None)
        self.files += given.source.files
        return given.log(self._schema, **self.room)

    def search(self, k: int, allowed: object, approximate: bool) -> Search:
        places = None if allowed is None else np.unique(self.items(allowed, "allowed"))
        return Search(self._retriever, k, places, approximate)

    def items(self, given: object, name: str) -> Places:
        """Of a list of ids or of a source, in their order, without those that the model lacks."""
        column = self._columns.item
        if given is None:
            return self._retriever.every
        if isinstance(given, str | os.PathLike) or is_table(given):
            keys, files = column.read(given, self.text)
            self.files += files
        else:
            keys = _keys(column, given, name)[0]
        places = self._log.places_of(keys)
        if not (places >= 0).any():
            raise ValueError(f"the model knows none of the {len(keys):,} items in {name}")
        if unknown := int((places < 0).sum()):
            note(
                "%d of the %d items in %s are unknown to the model, and left out",
                unknown,
                len(keys),
                name,
            )
        return places[places >= 0]

    def users(self, events: object, user: object, history: object) -> Iterable[Users]:
        if events is not None:
            if user is not None or history is not None:
                raise ValueError("give events, or one user's id and history, not both")
            return self._retriever.moved(self.log_of(events))
        if user is None and history is None:
            return self._log
        keys, ids = np.zeros(1, np.uint64), pa.nulls(1)
        if user is not None:
            keys, ids = _keys(self._columns.user, [user], "user")
        if history is None:
            return [Users(keys, ids, self._log.lists_of(keys))]
        places = self._log.places_of(_keys(self._columns.item, history, "history")[0])
        return [Users(keys, ids, Lists.of_lengths(places, [len(places)]).where(places >= 0))]

    def evaluate(
        self, data: object, history: object, k: int | None, asked: Questions
    ) -> dict[str, Any]:
        # `columns` passes, since the command asks for it unless told otherwise.
        if asked.group or asked.by or asked.baseline is not None:
            raise ValueError("group, by and baseline are for a model that ranks")
        k = k or K
        later = self.log_of(data)
        earlier = self._log if history is None else self.log_of(history)
        progress = Progress("evaluating", len(later.users.keys), asked.verbose)
        cases = later_cases(self._log, earlier, later)
        return Evaluation(measure(self._retriever, cases, k, progress))

    def item_vectors(self, rows: object = None) -> Iterator[pa.Table]:
        towers, done = self._retriever.towers, 0
        if rows is not None:
            table = as_table(rows)
            parts = iter([towers.of_new_items(table)])
        else:
            parts = towers.of_items(self._retriever.every)
        for part in parts:
            places = np.arange(done, done := done + len(part))
            ids = (
                self._log.item_ids(places)
                if rows is None
                else _column(table, self._columns.item.name)
            )
            vectors = pa.FixedSizeListArray.from_arrays(part.ravel(), towers.dim)
            yield pa.table({"item": ids, "vector": vectors})


def _column(table: pa.Table, name: str) -> pa.ChunkedArray:
    return next(table[each] for each in table.column_names if folded(each) == folded(name))


def _keys(column: IdColumn, given: Any, name: str) -> tuple[Keys, pa.Array]:
    if is_one_value(given) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of ids, not {repr(given)[:60]}")
    values = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
    for value in values:
        if not is_one_value(value) or isinstance(value, dict):
            raise TypeError(f"{repr(value)[:60]} in {name} is no id")
    ids = any_array(values)
    keys, good = column.keys(ids)
    if not good.all():
        raise ValueError(f"{repr(values[int(good.argmin())])[:60]} in {name} is no id")
    return keys, ids
