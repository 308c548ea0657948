"""Counts the rows, the missing values and the distinct ids of a data set."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._base.face import inner
from .._data.formats.bad_rows import Skipped, good_batches
from .._data.formats.split import Split
from .._data.reading.dataset import Dataset
from .._data.schema.roles import UNIQUE
from .._data.schema.sample import ColumnSample
from .planted import mix

SURVEYED_ROWS = 10_000_000
KEPT_HASHES = 16384


class DistinctKeys:
    """Exact up to `KEPT_HASHES` keys, and then within about 1%, from the smallest hashes."""

    def __init__(self) -> None:
        self._smallest = np.empty(0, np.uint64)

    def add(self, keys: NDArray[np.uint64]) -> None:
        hashes = mix(keys, 1)
        if len(self._smallest) == KEPT_HASHES:
            hashes = hashes[hashes < self._smallest[-1]]
        if len(hashes):
            ordered = np.sort(np.concatenate([self._smallest, hashes]))
            self._smallest = ordered[np.append(True, ordered[1:] != ordered[:-1])][:KEPT_HASHES]

    def count(self) -> int:
        if len(self._smallest) < KEPT_HASHES:
            return len(self._smallest)
        return round((KEPT_HASHES - 1) * 2.0**64 / float(self._smallest[-1]))


class _Tally:
    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record
        self._empty = 0
        ids = record.get("type") == "ids" or record["reason"] == UNIQUE
        self._distinct = DistinctKeys() if ids else None

    def add(self, column: ColumnSample) -> None:
        if self._distinct:
            keys, lengths = column.keys(
                self.record.get("split"), self.record.get("by_value", False)
            )
            self._distinct.add(keys)
            self._empty += int((lengths == 0).sum())
        else:
            self._empty += int(np.isnan(column.row_numbers()).sum())

    def finish(self, rows: int) -> None:
        self.record["empty"] = round(self._empty / max(rows, 1), 4)
        if self._distinct:
            self.record["distinct"] = self._distinct.count()


def survey(dataset: Dataset, max_rows: int) -> dict[str, Any]:
    data = inner(dataset)
    if data.is_empty():
        unknown = {"role": "ignored", "reason": "no rows"}
        records = [{"name": name, **unknown} for name in data.choices.select.names]
        files = max(len(data.source.files), 1)
        return {"kind": "data", "files": files, "rows": 0, "columns": records}
    schema = dataset.schema
    records = inner(schema).records()
    unreadable = {leaf.name for leaf in data.choices.first.leaves if leaf.unusable}
    unreadable |= set(data.choices.ignored)
    tallies = [
        _Tally(each)
        for each in records
        if each.get("type") != "cross" and each["column"] not in unreadable
    ]
    columns = list({tally.record["column"]: 0 for tally in tallies})
    splits = data.splits(schema, columns)

    rows, complete = 0, True
    for split, batch in _batches(splits, columns, data.skipped):
        if rows >= max_rows:
            complete = False
            break
        rows += len(batch)
        arrays = dict(zip(columns, batch.columns, strict=True))
        for tally in tallies:
            chunk = arrays[tally.record["column"]], split.text
            tally.add(ColumnSample([chunk], tally.record.get("printed", False)))
    for tally in tallies:
        tally.finish(rows)
    data.tell_matches(None)
    return {
        "kind": "data",
        "files": len(splits),
        "rows": rows if complete else max(sum(split.rows for split in splits), rows),
        "rows_estimated": not complete and not all(split.rows_exact for split in splits),
        "rows_read": rows,
        "sampled_rows": inner(schema).settings["sampled_rows"],
        **data.skipped_counts(),
        **data.unmatched(),
        "columns": records,
    }


def _batches(
    splits: Sequence[Split], columns: list[str], skipped: Skipped | None
) -> Iterator[tuple[Split, pa.RecordBatch]]:
    for number, split in enumerate(splits):
        for batch in good_batches(number, split, split.tasks(columns, threaded=True), skipped):
            yield split, batch
