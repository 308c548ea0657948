"""Tells whole numbers that count or measure something from those that are ids.

Reading a count as an id costs a little accuracy, while reading an id as a number loses the column.
So whole numbers are ids unless they behave like counts, and are both if they behave like either.
"""

import numpy as np
from numpy.typing import NDArray

from .tally import Places, Tally, distinct_values, tally

Floats = NDArray[np.float64]

# With fewer values than this, each can be learned well as an id.
MANY_VALUES = 200


def skewness(values: Floats) -> float:
    if not (spread := values.std()) > 0:
        return 0.0
    scores = (values - values.mean()) / spread
    return float((scores * scores * scores).mean())


def are_counts(tallied: Tally, labels: Floats | None) -> bool:
    distinct, places, counts = tallied
    if len(distinct) < 3 or np.abs(distinct).max() >= 2**31:
        return False
    if len(distinct) < 10 and distinct[2] - distinct[0] > 2:
        return False  # a few values with gaps are codes
    if labels is not None:
        if not (known := np.isfinite(labels)).all():
            places, labels = places[known], labels[known]
        if len(labels) == 0 or labels.var() == 0:
            labels = None
    if labels is not None and _label_jumps(places, labels):
        return False
    if _fall_off(counts):
        return True
    # Amounts, such as prices in cents, seldom repeat. They have a long tail, or move the label.
    scattered = len(distinct) >= max(MANY_VALUES, counts.sum() / 10)
    return scattered and (skewness(distinct) > 1 or (labels is not None and _trend(places, labels)))


def may_be_codes(tallied: Tally) -> bool:
    """Whether counts could as well be ids, numbered by first appearance or by frequency.

    Those get rarer as they grow too. But a count's values thin out until a few lie far apart,
    while codes run up to the last one and stop.
    """
    rows, counts, least = len(tallied.inverse), tallied.counts, tallied.distinct[0]
    distinct = tallied.distinct - least
    if least < -1 or counts[counts >= 3].sum() < rows / 10:
        return False
    span = distinct[-1] + 1
    if len(distinct) >= span * (0.6 if span < 64 else 0.9) or (distinct > 0.8 * span).sum() >= 25:
        return True
    # A sample of much more data has few of the rare codes, but has them all along the range.
    long_tail = span > 1.3 * np.log(rows) * np.average(distinct, weights=counts)
    common_first = distinct[counts.argmax()] < 100 and counts.max() > rows / 500
    return bool(long_tail and common_first and (distinct > span / 2).sum() >= 5)


def are_row_numbers(values: Floats) -> bool:
    """Whether they number the rows, perhaps of a table that was then filtered or shuffled."""
    return len(distinct_values(values)) == len(values) and bool(np.ptp(values) < 2 * len(values))


def ranks(values: NDArray[np.generic]) -> Floats:
    _, inverse, counts = tally(values)
    middles: Floats = np.cumsum(counts) - counts / 2
    return middles[inverse]


def _fall_off(counts: NDArray[np.int64]) -> bool:
    """Whether values get rarer as they grow, by Spearman's correlation."""
    if counts.min() == counts.max() or (counts.max() < 3 * counts.min() and counts.min() > 1):
        return False
    correlation = np.corrcoef(np.arange(len(counts)), ranks(counts))[0, 1]
    return bool(correlation < -max(0.2, min(0.9, 2 / np.sqrt(len(counts)))))


def _trend(places: Places, labels: Floats) -> bool:
    if np.ptp(places) == 0:
        return False
    correlation = abs(np.corrcoef(ranks(places), labels)[0, 1])
    return bool(correlation > max(0.1, 8 / np.sqrt(len(places))))


def _label_jumps(places: Places, labels: Floats) -> bool:
    """Whether the label's rate jumps about between neighbouring values.

    Ids that were numbered by frequency fall off like counts, but their effects are not smooth.
    """
    counts = np.bincount(places)
    common = counts >= 20
    if common.sum() < 8:
        return False
    sizes = counts[common]
    rates = np.bincount(places, labels)[common] / sizes
    bends = rates[1:-1] - (rates[:-2] + rates[2:]) / 2
    noise = labels.var() * (1 / sizes[1:-1] + (1 / sizes[:-2] + 1 / sizes[2:]) / 4)
    # Under a smooth curve a squared bend exceeds 4 times its noise once in 22.
    jumps = int((bends**2 > 4 * noise).sum())
    usual = len(bends) / 22
    return bool(jumps > usual + 5 * np.sqrt(usual) + 1)
