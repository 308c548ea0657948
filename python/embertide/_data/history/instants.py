"""Times as whole microseconds, which are the same in whatever form a time is written."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..formats.leaves import single_values
from ..schema.sample import ColumnSample, is_text

TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FINER_COUNTS = [1e11, 1e14, 1e17]  # from which the engine counts milliseconds, and so on


def instants(
    array: pa.Array, rules: _core.TextRules, format: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """NaN where a row has none, and whether that row holds something else than a time."""
    array = single_values(array)
    seconds = _core.column_times(array, rules, True, format)
    numbers = ColumnSample([(array, rules)]).row_numbers()
    fractions = np.zeros(len(array))
    if pa.types.is_timestamp(array.type):
        ticks = TICKS[array.type.unit]
        fractions = array.cast(pa.int64()).fill_null(0).to_numpy() % ticks / ticks
    elif not format:
        units = 1000.0 ** np.searchsorted(_FINER_COUNTS, np.abs(numbers), "right")
        fractions = np.where(np.isfinite(numbers), numbers / units - seconds, 0).clip(0, 1)
    if is_text(array.type) and np.isinf(numbers).any():
        fractions += written_fractions(array)
    return seconds * 1e6 + np.round(fractions * 1e6), np.isnan(seconds) & ~np.isnan(numbers)


def written_fractions(array: pa.Array) -> NDArray[np.float64]:
    import pyarrow.compute as pc

    digits = pc.struct_field(pc.extract_regex(array, r":\d\d:\d\d[.,](?P<digits>\d{1,9})"), [0])
    padded = pc.utf8_rpad(digits.cast(pa.string()).fill_null(""), 9, "0")
    fractions: NDArray[np.float64] = padded.cast(pa.int64()).to_numpy() / 1e9
    return fractions
