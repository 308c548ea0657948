"""Spark ML's vectors: a struct whose rows hold either every value, or some with their indices."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

FIELDS = ("type", "size", "indices", "values")
MOST_VALUES = 1 << 27


def are_vector_fields(names: Iterable[str]) -> bool:
    """Text and requests leave out those that are null."""
    return {"type", "values"} <= set(names) <= set(FIELDS)


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and are_vector_fields([field.name for field in kind])


def _field(vectors: pa.StructArray, name: str, kind: pa.DataType) -> pa.Array:
    found = dict(zip((each.name for each in vectors.type), vectors.flatten(), strict=True))
    return found[name].cast(kind) if name in found else pa.nulls(len(vectors), kind)


def _lengths(lists: pa.Array) -> np.ndarray:
    return np.asarray(lists.value_lengths().fill_null(0))


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def indices(vectors: pa.StructArray) -> pa.LargeListArray:
    """One for each of a row's values, in either form."""
    lengths = _lengths(_field(vectors, "values", pa.large_list(pa.float64())))
    given = _field(vectors, "indices", pa.large_list(pa.int64()))
    sparse = np.asarray(_field(vectors, "type", pa.int64()).fill_null(1)) == 0
    if (_lengths(given) != lengths * sparse).any():
        raise pa.ArrowInvalid("a Spark vector has not as many indices as values")
    starts = _starts(lengths)
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    places[np.repeat(sparse, lengths)] = given.flatten().fill_null(-1)
    return pa.LargeListArray.from_arrays(starts, places)


def dense(vectors: pa.StructArray) -> pa.LargeListArray:
    """Every value of each row, in either form."""
    values = _field(vectors, "values", pa.large_list(pa.float64()))
    lengths, places = _lengths(values), np.asarray(indices(vectors).values)
    stated = np.asarray(_field(vectors, "size", pa.int64()).fill_null(-1))
    sizes = np.where(stated < 0, lengths, stated)
    if ((places < 0) | (places >= np.repeat(sizes, lengths))).any():
        raise pa.ArrowInvalid("a Spark vector has an index beyond its size")
    if sizes.sum(dtype=float) > MOST_VALUES:
        raise pa.ArrowInvalid(f"Spark vectors of size {sizes.max():,} are too large to fill in")
    starts = _starts(sizes)
    filled = np.zeros(starts[-1])
    filled[np.repeat(starts[:-1], lengths) + places] = np.asarray(values.flatten())
    return pa.LargeListArray.from_arrays(starts, filled)
