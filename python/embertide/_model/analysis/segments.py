"""Metrics for each value of a column, in memory that does not grow with the rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..._base.messages import note
from ..._data.reading.text_column import TextColumn
from . import spool
from .spool import Spool, joined
from .yardstick import Rows, Yardstick

MISSING, OTHER = "(missing)", "(other)"
LEAST_CANDIDATES = 50_000
FIELDS = [("row", np.uint64), ("key", np.uint64), ("valued", np.bool_)]


class Segments:
    """The `most` commonest values have one each. A row is in those of all its list's values."""

    def __init__(self, column: str, most: int, folder: str) -> None:
        self._column, self._most, self._folder = column, most, folder
        self._members, self._spellings = Spool(folder, "members"), Spool(folder, "spellings")
        self.text = TextColumn(column, self._spellings.append)
        self._rows = 0

    def add(self, rows: Rows, batch: _core.Batch, feature: int) -> None:
        """The rows have room for `FIELDS`."""
        lengths = np.diff(batch.offsets(feature))
        rows["row"], rows["valued"] = self._rows + np.arange(len(rows)), lengths > 0
        members = rows if lengths.max() <= 1 else np.repeat(rows, np.maximum(lengths, 1))
        members["key"][members["valued"]] = batch.keys(feature)
        self._members.add_rows(members)
        self._rows += len(rows)

    def measure(self, yardstick: Yardstick) -> dict[str, dict[str, Any]]:
        """By falling size, but for the rows without a value and those of the other values."""
        keys = self._candidates()
        counts = self._counts(keys)
        keys = keys[np.sort(np.argsort(-counts[:-2], kind="stable")[: self._most])]
        found = {number: yardstick.measure(parts) for number, parts in self._each(keys)}
        if len(keys) + 1 in found:
            note(
                "%r has over %s values, so the rarer ones' %s rows are one segment, %s; "
                "--max-segments sets the limit",
                *(self._column, f"{len(keys):,}", f"{found[len(keys) + 1]['rows']:,}", OTHER),
            )
        names = [*self._names(keys), MISSING, OTHER]
        result: dict[str, dict[str, Any]] = {}
        valued = sorted(range(len(keys)), key=lambda n: (-found[n]["rows"], names[n]))
        for number in [*valued, *sorted(found.keys() - set(valued))]:
            name = names[number]
            while name in result:
                name = f"({name})"
            result[name] = found[number]
        return result

    def _candidates(self) -> NDArray[np.uint64]:
        """In order. They are all the keys, or by Misra and Gries's method all the common ones."""
        room = max(4 * self._most, LEAST_CANDIDATES)
        keys = np.empty(0, np.uint64)
        counts: NDArray[Any] = np.empty(0)
        for part in self._members:
            new = part["key"][part["valued"]]
            keys, places = np.unique(np.append(keys, new), return_inverse=True)
            counts = np.bincount(places, np.append(counts, np.ones(len(new))))
            if len(keys) > room:
                order = np.argsort(-counts, kind="stable")
                kept = np.sort(order[:room])
                keys, counts = keys[kept], counts[kept] - counts[order[room]]
        return keys

    def _counts(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        counts = np.zeros(len(keys) + 2, np.int64)
        for part in self._members:
            counts += np.bincount(_once(part, keys)[1], minlength=len(counts))
        return counts

    def _each(self, keys: NDArray[np.uint64]) -> Iterator[tuple[int, Iterable[Rows]]]:
        """The rows go into files, each of one large segment, or of small ones that fit memory."""
        counts, row_bytes = self._counts(keys), next(iter(self._members)).itemsize
        files, filled = list[list[int]](), 0
        file_of = np.zeros(len(counts), np.intp)
        for number in np.flatnonzero(counts).tolist():
            if not files or filled + counts[number] * row_bytes > spool.PART_BYTES:
                files.append([])
                filled = 0
            files[-1].append(number)
            file_of[number], filled = len(files) - 1, filled + counts[number] * row_bytes
        spools = [Spool(self._folder, f"segments-{i}") for i in range(len(files))]
        for part in self._members:
            members, numbers = _once(part, keys)
            for file, rows in _grouped(members, file_of[numbers]):
                spools[file].append(rows)
        for numbers_in_file, file_spool in zip(files, spools, strict=True):
            if len(numbers_in_file) == 1:
                yield numbers_in_file[0], file_spool
                continue
            members = joined(list(file_spool))
            yield from ((n, [rows]) for n, rows in _grouped(members, _numbers(members, keys)))

    def _names(self, keys: NDArray[np.uint64]) -> list[str]:
        names: dict[int, str] = {}
        for seen, texts in self._spellings:
            wanted = np.isin(seen, keys)
            spelled = _core.column_texts(texts.filter(pa.array(wanted)))
            names.update(zip(seen[wanted].tolist(), spelled, strict=True))
            if len(names) == len(keys):
                break
        return [names[key] for key in keys.tolist()]


def _numbers(members: Rows, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Each one's place among the keys. Then come no value, and any other."""
    places = np.searchsorted(keys, members["key"])
    listed = (places < len(keys)) & (np.append(keys, np.uint64(0))[places] == members["key"])
    return np.where(members["valued"], np.where(listed, places, len(keys) + 1), len(keys))


def _once(members: Rows, keys: NDArray[np.uint64]) -> tuple[Rows, NDArray[np.intp]]:
    """With their numbers. A list may have put its row in one segment twice."""
    numbers, rows = _numbers(members, keys), (members["row"] - members["row"][0]).astype(np.intp)
    if rows[-1] + 1 == len(rows):
        return members, numbers
    firsts = np.unique(rows * (len(keys) + 2) + numbers, return_index=True)[1]
    return members[firsts], numbers[firsts]


def _grouped(members: Rows, numbers: NDArray[np.intp]) -> Iterator[tuple[int, Rows]]:
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(members.take(order), starts[1:]), strict=True)
