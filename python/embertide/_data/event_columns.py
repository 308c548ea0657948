"""Reads the ids and times of events, for a ranking model's histories and a recommender's log."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import _core
from .formats.leaves import is_list, is_text, single_values, unencoded
from .formats.sorted_runs import Keys
from .schema.sample import ColumnSample, Floats
from .schema.times import find_format

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FINER_COUNTS = [1e11, 1e14, 1e17]  # from which the engine counts milliseconds, and so on


def row_keys(
    ids: pa.Array, rules: _core.TextRules, by_value: bool
) -> tuple[Keys, NDArray[np.int32]]:
    """A key for each row, and its count of ids. Where that is not 1, the key is 0."""
    keys, counts = _core.column_keys([(ids, rules)], "", False, by_value)
    if (single := counts == 1).all():
        return keys, counts
    every = np.zeros(len(ids), np.uint64)
    every[single] = keys[np.cumsum(counts)[single] - 1]
    return every, counts


def time_format(name: str, column: ColumnSample, way: str) -> str:
    """Empty for numbers, timestamps and ISO 8601. `way` says how to choose between two."""
    if not (found := find_format(column, column.row_numbers(), expected=True)):
        return ""
    if found.rival:
        raise ValueError(
            f"the times in column {name!r} fit both {found.format!r} and {found.rival!r}, which "
            f"order the events differently; {way}"
        )
    return found.format or ""


def instants(
    times: pa.Array, rules: _core.TextRules, format: str
) -> tuple[Floats, NDArray[np.bool_]]:
    """Whole microseconds, which a model can keep, since they are the same in any form of a time.

    They are NaN where a row has none. The mask says which of those rows hold something else.
    """
    times = single_values(times)
    seconds = _core.column_times(times, rules, True, format)
    numbers = ColumnSample([(times, rules)]).row_numbers()
    fractions = np.zeros(len(times))
    if pa.types.is_timestamp(times.type):
        fractions = _of_ticks(times)[1]
    elif not format:
        units = 1000.0 ** np.searchsorted(_FINER_COUNTS, np.abs(numbers), "right")
        fractions = np.where(np.isfinite(numbers), numbers / units - seconds, 0).clip(0, 1)
    if is_text(times.type) and np.isinf(numbers).any():
        fractions += _written_fractions(times)
    return seconds * 1e6 + np.round(fractions * 1e6), np.isnan(seconds) & ~np.isnan(numbers)


def sortable(times: pa.Array, rules: _core.TextRules, format: str) -> list[Floats]:
    """Each time as a coarse number, NaN if it is none, and what that number is too coarse for.

    Unlike `instants`, these keep every digit, and a number needs no unit.
    """
    times = single_values(times) if is_list(times.type) else unencoded(times)
    if pa.types.is_temporal(times.type) and hasattr(times.type, "unit"):
        return _of_ticks(times)
    coarse, fine = ColumnSample([(times, rules)]).row_numbers(), np.zeros(len(times))
    if format or pa.types.is_temporal(times.type) or np.isinf(coarse).any():
        written = np.isinf(coarse) | bool(format) | pa.types.is_temporal(times.type)
        coarse = np.where(
            written, np.floor(_core.column_times(times, rules, False, format)), coarse
        )
        if is_text(times.type):
            fine = _written_fractions(times)
    elif (np.abs(coarse) > 2**53).any() and not pa.types.is_floating(times.type):
        # A float drops the last digits of nanoseconds, and an integer's key has them all.
        exact, _ = row_keys(times, rules, by_value=True)
        near = np.where(np.abs(coarse) < 2**63, coarse, 0).astype(np.int64)
        fine = np.clip(exact.view(np.int64) - near, -1024, 1024).astype(np.float64)
    return [coarse, fine]


def _of_ticks(times: pa.Array) -> list[Floats]:
    """Whole seconds, NaN for a null, and their fractions."""
    ticks = times.view(pa.int64() if times.type.bit_width == 64 else pa.int32())
    seconds, rest = np.divmod(ticks.fill_null(0).to_numpy(), _TICKS[times.type.unit])
    return [np.where(times.is_valid(), seconds, np.nan), rest / _TICKS[times.type.unit]]


def _written_fractions(times: pa.Array) -> Floats:
    import pyarrow.compute as pc

    digits = pc.struct_field(pc.extract_regex(times, r":\d\d:\d\d[.,](?P<digits>\d{1,9})"), [0])
    padded = pc.utf8_rpad(digits.cast(pa.string()).fill_null(""), 9, "0")
    fractions: Floats = padded.cast(pa.int64()).to_numpy() / 1e9
    return fractions
