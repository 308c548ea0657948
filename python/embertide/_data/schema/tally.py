"""Distinct values. `np.unique` sorts all values, though those of a column mostly repeat."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core

Places = NDArray[np.int64]


class Tally(NamedTuple):
    distinct: NDArray[Any]  # in order
    inverse: Places  # each value's place among those
    counts: Places


def groups_of(values: NDArray[Any]) -> tuple[Places, Places]:
    """Each value's number among those with other bits, and where each number first appears."""
    wide = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None)
    bits = wide.view(np.uint64) if wide.itemsize == 8 else wide.astype(np.uint64)
    groups = np.empty(len(bits), np.int64)
    return groups, _core.group_equal(bits, groups)


def tally(values: NDArray[Any]) -> Tally:
    groups, firsts = groups_of(values)
    distinct, places = np.unique(values[firsts], return_inverse=True)
    inverse = places[groups]
    return Tally(distinct, inverse, np.bincount(inverse))


def count_distinct(values: NDArray[Any]) -> int:
    """Of those with other bits."""
    return len(groups_of(values)[1])


def distinct_values(values: NDArray[Any]) -> NDArray[Any]:
    # Asked for counts too, NumPy sorts, which is several times as fast as its hash table.
    return np.unique(values[groups_of(values)[1]], return_counts=True)[0]
