"""From ids of any kind to 64-bit keys."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core


def keys(ids: ArrayLike) -> NDArray[np.int64]:
    """The keys of integers, whole floats, text or bytes, in the same shape.

    The integer 123, the float 123.0 and the text "123" are one key. Other text is hashed.
    """
    return np.array(as_keys(ids).view(np.int64))


def as_keys(ids: ArrayLike) -> NDArray[np.uint64]:
    """The same as the engine takes them: contiguous, and without a copy where possible."""
    array = _as_array(ids)
    kind = array.dtype.kind
    if kind in "iub":
        wide = np.asarray(array, np.uint64 if kind == "u" else np.int64, order="C")
        return np.require(wide, requirements="A").view(np.uint64)
    if kind == "f":
        flat = _core.keys_of_floats(np.ascontiguousarray(array, np.float64).reshape(-1))
    elif kind in "OUST":
        flat = _core.keys_of_objects(array.reshape(-1).tolist())
    else:
        raise TypeError(f"ids must be integers, whole floats or text, not {array.dtype}")
    return flat.reshape(array.shape)


def _as_array(ids: ArrayLike) -> NDArray[Any]:
    # Left to guess, NumPy would turn [2**63, -1] into floats and [1.0, "a"] into text.
    if not hasattr(ids, "__array__"):
        return np.array(ids, dtype=object)
    array = np.asarray(ids)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError("ids hold a null or NaN; use offsets to give it an empty bag")
    return array
