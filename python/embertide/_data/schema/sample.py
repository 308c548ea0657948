"""A bounded sample of a source's rows, as the engine would read them."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..formats.leaves import is_list, is_text, single_values
from ..formats.split import Split
from .tally import count_distinct

MAX_FILES = 32
MAX_ROWS = 100_000
MAX_CELLS = 2_000_000
MAX_LIST_ITEMS = 4_000_000
HEAD_ROWS = 2000
HEAD_LETTERS = 500_000

Floats = NDArray[np.float64]
Lengths = NDArray[np.int32]
Item = TypeVar("Item")
Result = TypeVar("Result")


def _counted_keys(*arguments: Any) -> tuple[NDArray[np.uint64], Lengths, int]:
    keys, lengths = _core.column_keys(*arguments)
    return keys, lengths, count_distinct(keys)


@dataclass
class ColumnSample:
    """Its methods give the same answers for the same values in any format."""

    chunks: list[tuple[pa.Array, _core.TextRules]] = field(default_factory=list)
    printed: bool = False  # whether text that is cut into lists is as a language prints those
    _decoded: dict[tuple[object, ...], Any] = field(default_factory=dict, init=False)

    def _once(self, decode: Callable[..., Any], split: str | None, *more: bool) -> Any:
        """Many rules ask for the same arrays, so none may write to them."""
        how = split or "", self.printed, *more
        if (decode, *how) not in self._decoded:
            self._decoded[decode, *how] = decode(self.chunks, *how)
        return self._decoded[decode, *how]

    def numbers(self, split: str | None = None) -> tuple[Floats, Lengths]:
        """Every value, and how many each row has. NaN is missing, and infinity no number."""
        values, lengths = self._once(_core.column_numbers, split)
        return values, lengths

    def survey(self, split: str | None = None) -> _core.NumberSurvey:
        key = _core.survey_numbers, split or "", self.printed
        if key not in self._decoded:
            self._decoded[key] = _core.survey_numbers(self.numbers(split))
        found: _core.NumberSurvey = self._decoded[key]
        return found

    def row_numbers(self) -> Floats:
        """The first value of each row."""
        values, lengths = self.numbers()
        first = np.append(values, np.nan)[np.cumsum(lengths) - lengths]
        return np.where(lengths > 0, first, np.nan)

    def keys(
        self, split: str | None = None, by_value: bool = False
    ) -> tuple[NDArray[np.uint64], Lengths]:
        """Bad ids are left out. Reading reports them, with their file and row."""
        keys, lengths, _ = self._once(_counted_keys, split, by_value)
        return keys, lengths

    def count_keys(self, split: str | None = None, by_value: bool = False) -> int:
        """The distinct ones."""
        return int(self._once(_counted_keys, split, by_value)[2])

    def times(self, counts: bool = False, format: str = "") -> Floats:
        """Seconds, or NaN. With `counts`, numbers are times too."""
        return np.concatenate([_core.column_times(*each, counts, format) for each in self.chunks])

    def labels(self, settings: dict[str, Any]) -> Floats:
        """NaN where one is bad."""
        rule = json.dumps({"labels": [settings], "dense": [], "sparse": []})
        return np.concatenate([_core.column_labels(a, rules, rule) for a, rules in self.chunks])

    def texts(self, most: int = MAX_ROWS) -> list[str]:
        """The first text of each row that has any."""
        found: list[str] = []
        for array, _ in self.chunks:
            if len(found) < most and is_text(
                (values := single_values(array[: most - len(found)])).type
            ):
                found += filter(None, map(str.strip, _core.column_texts(values)))
        return found

    @functools.cached_property
    def head(self) -> list[str]:
        """The first texts, which show how the column is written."""
        cells = self.texts(HEAD_ROWS)
        return cells[: max(HEAD_LETTERS * len(cells) // (sum(map(len, cells)) + 1), 100)]

    def shows(self, signs: str) -> list[str]:
        """Those of `signs` that the first texts hold."""
        return list(filter(self._head_text.__contains__, signs))

    @functools.cached_property
    def _head_text(self) -> str:
        return "".join(self.head)

    def has_exponent(self) -> bool:
        """Whether any text holds a number such as 1e+05."""
        values = (array.values if is_list(array.type) else array for array, _ in self.chunks)
        texts = (bytes(each.buffers()[2] or b"").lower() for each in values if is_text(each.type))
        return any(b"e" in text and re.search(rb"\de[+-]?\d", text) for text in texts)

    def first(self, rows: int) -> "ColumnSample":
        return ColumnSample(
            [(array[:rows], rules) for array, rules in self.chunks[:1]], self.printed
        )

    def holds(self, *tests: Callable[[pa.DataType], bool]) -> bool:
        """Whether the type of any chunk's values passes one of these tests."""
        kinds = {array.type for array, _ in self.chunks}
        return any(test(k.value_type if is_list(k) else k) for k in kinds for test in tests)

    @functools.cached_property
    def is_wordy(self) -> bool:
        """Whether its first rows alone show that over one cell in 50 is text that is no number.

        The rules then need not read the other rows as numbers, which is most of their work.
        """
        if not all(is_text(array.type) for array, _ in self.chunks):
            return False
        rows = sum(len(array) for array, _ in self.chunks)
        return self.first(rows // 20).survey().others > rows / 50 + 1

    def is_numeric(self, but: float = 0) -> bool:
        """Whether all but a share of its values are numbers, for one decimal mark or the other."""

        def bad(column: ColumnSample, mark: _core.DecimalMark) -> float:
            marked = [(a, _core.TextRules(rules.delimited, mark)) for a, rules in column.chunks]
            values = ColumnSample(marked).numbers()[0]
            return int(np.isinf(values).sum()) / max(len(values), 1)

        marks = (_core.DecimalMark.point, _core.DecimalMark.comma)
        return any(
            bad(self.first(100), mark) <= 5 * but and bad(self, mark) <= but for mark in marks
        )


@dataclass
class Sample:
    columns: dict[str, ColumnSample]
    rows: int = 0
    whole: bool = True  # whether it has every row of the source
    problem: str = ""  # the first that it passed over
    threads: int = 1

    def each(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Asks about many columns at once. The engine answers without the GIL."""
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(ask, items))


def take_sample(splits: Sequence[Split], columns: Sequence[str]) -> Sample:
    """The first rows of files that are spread evenly over the source."""
    filled = [split for split in splits if split.rows > 0 or not split.rows_exact]
    count = min(len(filled), MAX_FILES)
    wanted = min(MAX_ROWS, max(MAX_CELLS // max(len(columns), 1), 1000))
    sample = Sample({name: ColumnSample() for name in columns}, whole=count == len(filled))
    for i in range(count):
        _add_rows(
            filled[i * len(filled) // count],
            (wanted - sample.rows) // (count - i),
            MAX_LIST_ITEMS // count,
            sample,
        )
    if sample.rows == 0:
        others = f", and nor do the other {len(splits) - 1} files" if len(splits) > 1 else ""
        raise ValueError(sample.problem or f"{splits[0].name} has no rows{others}")
    return sample


def _add_rows(split: Split, wanted: int, items: int, sample: Sample) -> None:
    with contextlib.closing(split.tasks(list(sample.columns), peek=True)) as tasks:
        for chunk in (task() for task in tasks):
            place, cause = next(iter(chunk.bad_rows), (0, chunk.damage))
            if cause and not sample.problem:
                sample.problem = f"{split.name}, {split.unit} {place + 1}: {cause}"
            if chunk.batch is None:
                continue
            ends = np.cumsum(_list_items(chunk.batch[:wanted]))
            count = min(int(np.searchsorted(ends, items)) + 1, len(ends))
            items -= int(ends[count - 1]) if count else 0
            for column, array in zip(sample.columns.values(), chunk.batch.columns, strict=True):
                # A slice would keep its whole chunk in memory, which only for text is small.
                part = array[:count] if split.text.delimited else pa.concat_arrays([array[:count]])
                column.chunks.append((part, split.text))
            sample.rows += count
            wanted -= count
            if wanted == 0 or items <= 0:
                sample.whole = False
                return


def _list_items(batch: pa.RecordBatch) -> NDArray[np.int64]:
    """For each row, those beyond the first of each list."""
    counts = np.zeros(len(batch), np.int64)
    for array in filter(lambda each: is_list(each.type), batch.columns):
        counts += np.maximum(np.diff(array.offsets.to_numpy()) - 1, 0)
    return counts


def each_chunk(splits: Sequence[Split], column: str) -> Iterator[ColumnSample]:
    """All of one column, without the splits that can be read only once."""
    for split in splits:
        for task in () if split.once else split.tasks([column]):
            if (batch := task().batch) is not None:
                yield ColumnSample([(batch.column(0), split.text)])
