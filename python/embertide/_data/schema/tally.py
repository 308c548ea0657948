"""Distinct values. `np.unique` sorts all values, though those of a column mostly repeat."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core


def _first_places(values: NDArray[Any]) -> NDArray[np.uint32]:
    wide = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None)
    return _core.first_places(wide.view(np.uint64) if wide.itemsize == 8 else wide.astype("u8"))


def count_distinct(values: NDArray[Any]) -> int:
    """Of those with other bits."""
    return len(_first_places(values))


def distinct_values(values: NDArray[Any]) -> NDArray[Any]:
    # Asked for counts too, NumPy sorts, which is several times as fast as its hash table.
    return np.unique(values[_first_places(values)], return_counts=True)[0]
