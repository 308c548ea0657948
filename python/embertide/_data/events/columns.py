"""How a log's rows become keys, and numbers that sort as their times do."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..._base.messages import Notes
from ...features import Ids
from ..formats.bad_rows import good_batches
from ..formats.leaves import is_list, single_values, unencoded
from ..formats.options import Expected, TextOptions
from ..formats.sorted_runs import Keys
from ..formats.source import Source
from ..formats.split import Split
from ..history.instants import TICKS, written_fractions
from ..schema.doubts import tell_rounded_ids
from ..schema.sample import ColumnSample, Sample, is_text
from ..schema.statistics import sparse_settings
from ..schema.times import find_format


@dataclass(frozen=True)
class IdColumn:
    name: str
    by_value: bool  # whether text such as 7.0 is the id 7

    @classmethod
    def of(cls, name: str, sample: Sample, note: Notes) -> Self:
        tell_rounded_ids([Ids(name)], sample, note)
        return cls(name, bool(sparse_settings(Ids(name), sample)["by_value"]))

    def keys(self, ids: pa.Array, rules: _core.TextRules = Split.text) -> tuple[Keys, Any]:
        """One for each row, and which rows have exactly one id. The others' keys are 0."""
        keys, counts = _core.column_keys([(ids, rules)], "", False, self.by_value)
        if (single := counts == 1).all():
            return keys, single
        every = np.zeros(len(ids), np.uint64)
        every[single] = keys[np.cumsum(counts)[single] - 1]
        return every, single

    def read(self, given: object, text: TextOptions) -> Keys:
        """The keys in a source's column of this name, or in its only one, which needs no header."""
        parts = [np.empty(0, np.uint64)]
        source = Source(given, dataclasses.replace(text, header=bool(text.header)), None, False)
        if len(source.first(expected := Expected((self.name,))).columns) > 1:
            source = Source(given, text, None, False)
        for number, split in enumerate(source.splits(expected)):
            column = split.columns[0] if len(split.columns) == 1 else self.name
            for batch in good_batches(number, split, split.tasks([column]), None):
                keys, good = self.keys(batch.column(0), split.text)
                parts.append(keys[good])
        keys = np.concatenate(parts)
        return np.delete(keys, keys == self.keys(pa.array([self.name]))[0][0])


def time_format(name: str, column: ColumnSample) -> str:
    """Empty for numbers, timestamps and ISO 8601."""
    values = column.row_numbers()
    if not np.isinf(values).any() or not (found := find_format(column, values, expected=True)):
        return ""
    if found.rival:
        raise ValueError(
            f"the times in column {name!r} fit both {found.format!r} and {found.rival!r}, which "
            "order the events differently; give --time-format"
        )
    return found.format or ""


def sortable(times: pa.Array, rules: _core.TextRules, format: str) -> list[NDArray[np.float64]]:
    """Each time as a coarse number, NaN if it is none, and what that number is too coarse for."""
    times = single_values(times) if is_list(times.type) else unencoded(times)
    if pa.types.is_temporal(times.type) and hasattr(times.type, "unit"):
        ticks = times.view(pa.int64() if times.type.bit_width == 64 else pa.int32())
        seconds, rest = np.divmod(ticks.fill_null(0).to_numpy(), TICKS[times.type.unit])
        return [np.where(times.is_valid(), seconds, np.nan), rest / TICKS[times.type.unit]]
    coarse, fine = ColumnSample([(times, rules)]).row_numbers(), np.zeros(len(times))
    if format or pa.types.is_temporal(times.type) or np.isinf(coarse).any():
        written = np.isinf(coarse) | bool(format) | pa.types.is_temporal(times.type)
        coarse = np.where(
            written, np.floor(_core.column_times(times, rules, False, format)), coarse
        )
        if is_text(times.type):
            fine = written_fractions(times)
    elif (np.abs(coarse) > 2**53).any() and not pa.types.is_floating(times.type):
        # A float drops the last digits of nanoseconds, and an integer's key has them all.
        exact, _ = IdColumn("", by_value=True).keys(times, rules)
        near = np.where(np.abs(coarse) < 2**63, coarse, 0).astype(np.int64)
        fine = np.clip(exact.view(np.int64) - near, -1024, 1024).astype(np.float64)
    return [coarse, fine]
