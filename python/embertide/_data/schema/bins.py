"""Buckets beside the numbers whose role was inferred.

A network learns a straight or gently bent effect from a number, but steps and special values only
from a row for each stretch of it.
"""

from typing import Any

import numpy as np

from ... import _core
from ...features import Buckets, Number
from .choices import Feature
from .sample import Floats, Sample
from .statistics import feature_name, in_32_bits, sparse_settings

REASON = "bins of numbers"
MOST_BINS = 100
ROWS_IN_A_BIN = 100


def bin_settings(
    inferred: list[list[Feature]], others: list[Feature], sample: Sample
) -> list[dict[str, Any]]:
    """`inferred` has the features of each such column. The `others` keep their names."""
    taken, found = set(map(feature_name, others)), []
    for number in (each[0] for each in inferred if each):
        if not isinstance(number, Number) or number.split:
            continue
        column = sample.columns[number.column]
        if column.survey().lists or feature_name(Buckets(number.column)) in taken:
            continue
        values = in_32_bits(column.row_numbers())
        # With two values, the number says all.
        if len(bounds := _bounds(values[~np.isnan(values)])) > 1:
            settings = sparse_settings(Buckets(number.column, bounds), sample)
            found.append(settings | {"reason": REASON})
    return found


def _bounds(values: Floats) -> list[float]:
    """Quantiles in which a value weighs the root of its count, so that a common one, such as 0,
    leaves bins for the others."""
    if len(values) == 0:
        return []
    distinct, counts = _core.tally(values)
    bins = min(MOST_BINS, len(values) // ROWS_IN_A_BIN)
    # Values that seldom repeat are measurements, among which none is special.
    bins //= 4 if len(distinct) > len(values) / 4 else 1
    if len(distinct) <= bins:
        return list(distinct[1:].tolist())
    weights = np.cumsum(np.sqrt(counts))
    ends = np.searchsorted(weights, weights[-1] * np.arange(1, bins) / max(bins, 1))
    return list(distinct[np.unique((ends + 1).clip(max=len(distinct) - 1))].tolist())
