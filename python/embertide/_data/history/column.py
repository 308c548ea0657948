"""Finds the events among the data's rows, and gives each row those that came before it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..._base.messages import Notes
from ..event_columns import instants, row_keys
from ..formats.bad_rows import Skipped, good_batches
from ..formats.extended import Addition
from ..formats.sorted_runs import Keys
from ..formats.source import Source
from ..formats.split import Split
from ..schema.description import Description
from ..schema.sample import ColumnSample
from .event_log import EVENT, EventLog, Records, sorted_logs

Settings = dict[str, Any]  # a schema's `history`


class History(Addition):
    """Data without the time column is taken to come after all of the log."""

    def __init__(self, settings: Settings, log: EventLog | None, lenient: bool = False) -> None:
        self._settings, self._log, self._lenient = settings, log, lenient
        self.names = [settings["column"]]
        self.row_bytes = 8 * settings["length"]

    def needs(self, has: Callable[[str], bool]) -> list[str]:
        user, time = self._settings["user"], self._settings["time"]
        return [user, time] if has(time) else [user]

    def make(
        self, names: Sequence[str], given: Sequence[pa.Array], rules: _core.TextRules, peek: bool
    ) -> list[pa.Array]:
        settings = self._settings
        if self._log is None:
            raise ValueError(
                f"the data has no column {settings['column']!r}, and no trained model lends it; "
                "give the Dataset user=, item= and time="
            )
        users, known = _ids(settings, "user", given[0], rules)
        times = _times(settings, given[1], rules, self._lenient) if given[1:] else np.inf
        until = np.where(known, times, np.nan)
        return [self._log.items_before(users, until, settings["length"], self.frugal)]


def _ids(
    settings: Settings, role: str, array: pa.Array, rules: _core.TextRules
) -> tuple[Keys, NDArray[np.bool_]]:
    """A key for each row, and whether it has one."""
    by_value = settings["by_value"][role == "item"]
    keys, counts = row_keys(array, rules, by_value)
    if counts.max(initial=0) > 1:
        raise ValueError(f"a history needs one id in each row of {settings[role]!r}")
    return keys, counts > 0


def _times(
    settings: Settings, array: pa.Array, rules: _core.TextRules, lenient: bool
) -> NDArray[np.float64]:
    times, bad = instants(array, rules, settings["format"])
    if bad.any() and not lenient:
        value = array[int(bad.argmax())].as_py()
        shown = value.decode(errors="replace") if isinstance(value, bytes) else value
        form = f"in the format {f!r}" if (f := settings["format"]) else "such as 2024-03-01 09:30"
        raise ValueError(f"column {settings['time']!r}: {shown!r:.60} is not a time {form}")
    return times


class OwnEvents:
    """The logs of some data's events, which are sorted again only when something has changed."""

    def __init__(self) -> None:
        self._made_from: object = None
        self._pasts: list[bytes | None] = []
        self._logs: tuple[EventLog, EventLog] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnEvents, ()

    def logs(
        self,
        source: Source,
        schema: Description,
        past: EventLog | None,
        skipped: Skipped | None,
        memory: int | None,
        threads: int,
    ) -> tuple[EventLog, EventLog]:
        """Those of `sorted_logs`."""
        settings = schema.settings["history"]
        label = next((each for each in schema.labels[:1] if each["task"] == "binary"), None)
        columns = [settings[role] for role in ("user", "time", "item")]
        columns += [label["column"]] if label else []
        splits = source.splits(schema.expected(), columns)
        if any(split.once for split in splits):
            raise ValueError("a stream that can be read only once cannot be given a history")
        made_from = settings, label, [each.state for each in source.files]
        digest = None if past is None else past.digest
        if self._logs is None or made_from != self._made_from or digest not in self._pasts:
            events = _events(splits, columns, settings, label, skipped, source.note)
            self._logs = sorted_logs(events, past, settings["length"], memory, threads)
            self._made_from, self._pasts = made_from, [digest, self._logs[1].digest]
        return self._logs


def _events(
    splits: Sequence[Split],
    columns: list[str],
    settings: Settings,
    label: dict[str, Any] | None,
    skipped: Skipped | None,
    note: Notes,
) -> Iterator[Records]:
    """In the files' order. With a binary `label`, only its positive rows are events."""
    unplaced = 0
    for number, split in enumerate(splits):
        for batch in good_batches(number, split, split.tasks(columns), skipped):
            events = np.empty(len(batch), EVENT)
            try:
                events["user"], placed = _ids(settings, "user", batch[0], split.text)
                events["time"] = _times(settings, batch[1], split.text, bool(skipped))
                events["item"], happened = _ids(settings, "item", batch[2], split.text)
            except ValueError as error:
                raise ValueError(f"{split.name}: {error}") from None
            if label:
                happened &= ColumnSample([(batch[3], split.text)]).labels(label) > 0
            placed &= ~np.isnan(events["time"])
            unplaced += len(batch) - int(placed.sum())
            yield events[placed & happened]
    if unplaced:
        note(
            f"{unplaced:,} rows lack {settings['user']!r} or {settings['time']!r}, "
            "so they have no history and are part of none"
        )
