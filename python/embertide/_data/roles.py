"""Tells numbers from ids.

Reading a count as an id costs a little accuracy, while reading an id as a number loses the column.
So whole numbers are ids unless they behave like counts.
"""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .sample import ColumnSample

_ID_NAME = re.compile(r"(?i:(^|[\W_]|user|item|^u|^i)ids?([\W_\d]|$))|[a-z](Id|ID)s?$")


def infer_role(
    name: str, sample: ColumnSample, labels: NDArray[np.float64] | None
) -> tuple[str, str]:
    """Returns "dense", "sparse" or "ignored", and the reason."""
    if sample.any_type(pa.types.is_nested):
        if sample.any_type(lambda kind: pa.types.is_floating(getattr(kind, "value_type", kind))):
            return "ignored", "lists of floats cannot be a feature"
        return "sparse", "lists of ids"
    numbers = sample.numbers()
    finite = np.isfinite(numbers)
    values = numbers[finite]
    text = int(np.isinf(numbers).sum())
    floats = sample.any_type(pa.types.is_floating)
    # A few bad cells among decimals are mistakes, which reading will report with their rows.
    if (values != np.floor(values)).any() and (floats or text < len(values) / 100):
        return "dense", "numbers"
    if floats and (text or not len(values)):
        return "dense", "numbers"
    if text or not len(values):
        return "sparse", "text" if text else "empty in the sample"
    if _ID_NAME.search(name):
        return "sparse", "named as ids"
    if _has_leading_zeros(sample):
        return "sparse", "codes with leading zeros"
    if _falls_off(values) and not (labels is not None and _label_jumps(values, labels[finite])):
        return "dense", "counts"
    return "sparse", "whole numbers that do not behave like counts"


def _has_leading_zeros(sample: ColumnSample) -> bool:
    for array, _ in sample.chunks:
        if not pa.types.is_primitive(array.type):
            cells = array[:200].cast(pa.large_binary()).drop_null().to_pylist()
            if any(re.match(rb"\s*0\d", cell) for cell in cells):
                return True
    return False


def _ranks(values: NDArray[np.int64]) -> NDArray[np.float64]:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles: NDArray[np.float64] = np.cumsum(counts) - counts / 2
    return middles[inverse]


def _falls_off(values: NDArray[np.float64]) -> bool:
    """Whether values get rarer as they grow, by Spearman's correlation."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3 or np.abs(distinct).max() >= 2**31 or counts.min() == counts.max():
        return False
    if counts.max() < 3 * counts.min() and counts.min() > 1:
        return False
    correlation = np.corrcoef(np.arange(len(distinct)), _ranks(counts))[0, 1]
    return bool(correlation < -max(0.2, min(0.9, 2 / np.sqrt(len(distinct)))))


def _label_jumps(values: NDArray[np.float64], labels: NDArray[np.float64]) -> bool:
    """Whether the label's rate jumps about between neighbouring values.

    Ids that were numbered by frequency fall off like counts, but their effects are not smooth.
    """
    known = np.isfinite(labels)
    _, inverse, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    common = counts >= 20
    if common.sum() < 8 or labels[known].var() == 0:
        return False
    sizes = counts[common]
    rates = np.bincount(inverse, labels[known])[common] / sizes
    bends = rates[1:-1] - (rates[:-2] + rates[2:]) / 2
    noise = labels[known].var() * (1 / sizes[1:-1] + (1 / sizes[:-2] + 1 / sizes[2:]) / 4)
    # Under a smooth curve a squared bend exceeds 4 times its noise once in 22.
    jumps = int((bends**2 > 4 * noise).sum())
    usual = len(bends) / 22
    return bool(jumps > usual + 5 * np.sqrt(usual) + 1)
