"""Makes a `Log` of rows in any order, in bounded memory. DuckDB sorts them, through files."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..._base.arguments import PathLike, scratch_parent
from ..._base.messages import printable
from ..._base.progress import Progress
from ..._base.scratch import scratch
from ..event_columns import sortable
from ..formats.bad_rows import Skipped, good_batches
from ..formats.leaves import BLANKS, is_list, is_text, single_values, unencoded
from ..formats.sorted_runs import Keys
from ..formats.split import Split
from ..side_table import SideTable
from ..workbench import workbench
from .columns import IdColumn
from .lists import Places
from .log import Log

MOST_ITEMS = 2**31
BATCH_ROWS = 1 << 16

_EVENT = pa.schema(
    {"key": pa.uint64(), "item": pa.uint64(), "coarse": "f8", "fine": "f8", "row": pa.int64()}
)
_SPELLING = pa.schema({"key": pa.uint64(), "id": pa.binary(), "count": "i8", "row": pa.int64()})
_INTEGER = r"^(0|-?[1-9][0-9]{0,19})$"


@dataclass(frozen=True)
class Room:
    """What sorting may use. None of it changes the log."""

    memory: int | None = None
    threads: int = 0
    folder: PathLike | None = None
    verbose: bool = False


@dataclass(frozen=True)
class EventColumns:
    user: IdColumn
    item: IdColumn
    time: str | None
    time_format: str

    @property
    def names(self) -> list[str]:
        return [self.user.name, self.item.name, *[self.time or ""] * (self.time is not None)]


class _Spellings:
    """Each key of a column, as the data first wrote it, and how often it came."""

    def __init__(self, path: str, stack: contextlib.ExitStack) -> None:
        self.path, self._writer = path, stack.enter_context(_writer(path, _SPELLING))
        self._types: set[pa.DataType | None] = set()  # None for cells, which have no type
        self._text = self._signed = self._unsigned = True  # what all ids can be
        self._batches = 0

    def add(self, keys: Keys, ids: pa.Array, split: Split | None) -> None:
        """Without a `split` they are of a side table, and no events."""
        keys, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        ids = unencoded(single_values(ids) if is_list(ids.type) else ids).take(firsts)
        cells = split is None or split.text.delimited or pa.types.is_floating(ids.type)
        self._types.add(None if cells else ids.type)
        if pa.types.is_floating(ids.type):
            ids = pa.array(keys.view(np.int64))
        bare = is_text(ids.type) or pa.types.is_fixed_size_binary(ids.type)
        text = (ids if bare else ids.cast(pa.string())).cast(pa.binary())
        self._text = self._text and _can_cast(text, pa.string())
        if self._text and split and split.text.delimited:
            text = pc.utf8_trim(text.cast(pa.string()), BLANKS).cast(pa.binary())
        if self._signed or self._unsigned:
            whole = pc.all(pc.match_substring_regex(text, _INTEGER), min_count=0).as_py()
            self._signed = self._signed and whole and _can_cast(text, pa.int64())
            self._unsigned = self._unsigned and whole and _can_cast(text, pa.uint64())
        columns = [keys, text, counts * (split is not None), np.full(len(keys), self._batches)]
        self._writer.write_batch(pa.record_batch(columns, schema=_SPELLING))
        self._batches += 1

    @property
    def type(self) -> pa.DataType:
        """The data's own, or else the narrowest that keeps each id as it is."""
        typed = self._types - {None}
        if self._types == typed and len(typed) == 1:
            (own,) = typed
            if is_text(own) or pa.types.is_integer(own):
                return own
        if (self._signed or self._unsigned) and not any(map(is_text, typed)):
            return pa.int64() if self._signed else pa.uint64()
        return pa.string() if self._text else pa.binary()

    def table(self, connection: Any) -> SideTable:
        kind = self.type

        def batches() -> Iterator[pa.RecordBatch]:
            for rows, starts in _groups(connection, self.path, "key, id, count", "key, row"):
                counts = np.add.reduceat(rows["count"].to_numpy(), starts)
                ids = rows["id"].take(starts).cast(kind)
                yield pa.record_batch({"key": rows["key"].take(starts), "id": ids, "count": counts})

        return SideTable.of_sorted(batches(), BATCH_ROWS)


def sorted_log(
    splits: Sequence[Split],
    columns: EventColumns,
    item_sides: Sequence[SideTable],
    skipped: Skipped | None,
    room: Room,
) -> Log:
    with (
        workbench(room.memory, room.threads, room.folder) as connection,
        scratch("embertide-sort-", scratch_parent(room.folder)) as folder,
    ):
        with contextlib.ExitStack() as stack:
            users, items = (_Spellings(os.path.join(folder, name), stack) for name in "ui")
            events = stack.enter_context(_writer(path := os.path.join(folder, "e"), _EVENT))
            total, count = sum(split.rows for split in splits), 0
            progress = stack.enter_context(Progress("reading events", total, room.verbose))
            for split, raw, decoded in _decoded(splits, columns, skipped):
                users.add(decoded[0], raw.column(0), split)
                items.add(decoded[1], raw.column(1), split)
                rows = np.arange(count, count := count + len(raw))
                events.write_batch(pa.record_batch([*decoded, rows], schema=_EVENT))
                progress.update(count)
            if count == 0:
                raise ValueError(f"there are no events in {splits[0].name}")
            for ids in (chunk for side in item_sides for chunk in side.table.column(0).chunks):
                items.add(columns.item.keys(ids)[0], ids, None)
        catalogue = items.table(connection)
        if len(catalogue.keys) > MOST_ITEMS:
            raise ValueError(f"the events have more items than the limit of {MOST_ITEMS:,}")
        named = users.table(connection)
        lists = _lists(_groups(connection, path, "key, item", "key, coarse, fine, row"), catalogue)
        batch_users = max(16 * BATCH_ROWS * len(named.keys) // (count + 16 * len(named.keys)), 1)
        return Log(SideTable.of_sorted(_named(lists, named), batch_users), catalogue)


def _writer(path: str, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False)


def _can_cast(array: pa.Array, kind: pa.DataType) -> bool:
    with contextlib.suppress(pa.ArrowInvalid):
        return array.cast(kind) is not None
    return False


def _decoded(
    splits: Sequence[Split], columns: EventColumns, skipped: Skipped | None
) -> Iterator[tuple[Split, pa.RecordBatch, list[Any]]]:
    """The good rows as they are, and their users' and items' keys and their times."""
    for number, split in enumerate(splits):
        done, unparsed = 0, skipped.counts()["skipped_rows"] if skipped else 0
        # The engine counts the rows that cannot be parsed, under the split's own number.
        bad, own_number = 0, -1 - number
        for raw in good_batches(number, split, split.tasks(columns.names), skipped):
            user, has_user = columns.user.keys(raw.column(0), split.text)
            item, has_item = columns.item.keys(raw.column(1), split.text)
            times = [np.zeros(len(raw))] * 2
            if columns.time is not None:
                times = sortable(raw.column(2), split.text, columns.time_format)
            good = np.stack([has_user, has_item, np.isfinite(times[0])])
            decoded: list[Any] = [user, item, *times]
            before, done = done, done + len(raw)
            if not (kept := good.all(0)).all():
                row = int(kept.argmin())
                before += skipped.counts()["skipped_rows"] - unparsed - bad if skipped else 0
                fault = _fault(columns, raw, row, int(good[:, row].argmin()))
                message = printable(f"{split.name}, {split.unit} {before + row + 1}: {fault}")
                if skipped is None:
                    raise ValueError(message)
                skipped.add(own_number, bad, count := int((~kept).sum()), message)
                raw, decoded, bad = raw.filter(kept), [each[kept] for each in decoded], bad + count
            if len(raw):
                yield split, raw, decoded


def _fault(columns: EventColumns, raw: pa.RecordBatch, row: int, column: int) -> str:
    value = raw.column(column)[row].as_py()
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if value is None or not str(value).strip():
        return f"column {columns.names[column]!r} is empty"
    wanted = "not one id" if column < 2 else "neither a number nor a time; see --time-format"
    return f"column {columns.names[column]!r} has {repr(value)[:60]}, which is {wanted}"


def _groups(
    connection: Any, path: str, columns: str, order: str
) -> Iterator[tuple[pa.RecordBatch, Places]]:
    """Sorted batches that each hold all rows of their keys, and where each key's rows start."""
    query = f"SELECT {columns} FROM spilled ORDER BY {order}"
    held: list[pa.RecordBatch] = []  # of the last key

    def joined() -> tuple[pa.RecordBatch, Places]:
        rows = pa.concat_batches(held)
        keys = rows["key"].to_numpy()
        return rows, np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))

    for batch in connection.read_parquet(path).query("spilled", query).to_arrow_reader(BATCH_ROWS):
        keys = batch["key"].to_numpy()
        if cut := int(keys.searchsorted(keys[-1])):
            held.append(batch[:cut])
            yield joined()
            held.clear()
        held.append(batch[cut:])
    yield joined()


def _lists(
    groups: Iterator[tuple[pa.RecordBatch, Places]], catalogue: SideTable
) -> Iterator[pa.LargeListArray]:
    for rows, starts in groups:
        places = catalogue.find(rows["item"].to_numpy())[0].astype(np.int32)
        yield pa.LargeListArray.from_arrays(np.append(starts, len(rows)), places)


def _named(lists: Iterator[pa.LargeListArray], named: SideTable) -> Iterator[pa.RecordBatch]:
    done = 0
    for part in lists:
        users = named.table[done : (done := done + len(part))]
        columns = {name: pa.concat_arrays(users[name].chunks) for name in ("key", "id")}
        named.release()
        yield pa.record_batch(columns | {"items": part})
