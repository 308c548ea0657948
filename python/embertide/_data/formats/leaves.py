"""Arrow's types, reduced to what the engine reads: single values, and flat lists of them.

Each field of a struct is a column of its own, `parent.field`, and a map is `name.key` and
`name.value`. Lists within lists are joined.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import types

from . import spark_vectors

MAX_DEPTH = 32
BLANKS = " \t\u00a0"  # which the engine trims from a cell
_LISTS = (
    *(pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType),
    *(pa.ListViewType, pa.LargeListViewType),
)


@dataclass(frozen=True)
class Leaf:
    path: tuple[str, ...]  # a column's name, then those of struct fields
    unusable: str | None = None  # why it cannot be a feature
    in_list: bool = False
    made: Callable[[pa.Array], pa.Array] | None = None  # from its whole column

    @property
    def name(self) -> str:
        return ".".join(self.path)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _inner(kind: pa.DataType) -> pa.DataType | None:
    """The type within a list or an encoding."""
    if types.is_map(kind):
        return pa.struct([("key", kind.key_type), ("value", kind.item_type)])
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    wraps = is_list(kind) or types.is_dictionary(kind) or types.is_run_end_encoded(kind)
    return kind.value_type if wraps else None


def _value_type(kind: pa.DataType) -> pa.DataType | None:
    """The type that the engine reads single values as, or None if it cannot."""
    if types.is_float16(kind):
        return pa.float32()
    if types.is_decimal(kind):
        return pa.float64() if kind.scale else pa.large_string()
    if types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return pa.large_binary()
    if types.is_duration(kind):
        return pa.float64()
    tests = (is_text, types.is_integer, types.is_floating, types.is_timestamp, types.is_date)
    return kind if kind in (pa.null(), pa.bool_()) or any(test(kind) for test in tests) else None


def leaves(fields: pa.Schema) -> list[Leaf]:
    return [leaf for field in fields for leaf in _leaves((field.name,), field.type, False, 0)]


def vector_leaves(fields: pa.Schema) -> list[Leaf]:
    """A Spark vector `v` can also be read as `v`, all its values, and as `v.ids`, their indices."""
    forms = {(): spark_vectors.dense, ("ids",): spark_vectors.indices}
    names = [field.name for field in fields if spark_vectors.is_vector(field.type)]
    return [Leaf((name, *end), None, True, made) for name in names for end, made in forms.items()]


def _leaves(path: tuple[str, ...], kind: pa.DataType, in_list: bool, depth: int) -> Iterator[Leaf]:
    if depth > MAX_DEPTH:
        yield Leaf(path, f"it is nested beyond the limit of {MAX_DEPTH} levels")
    elif not any(path):
        yield Leaf(path, "it has no name")
    elif (inner := _inner(kind)) is not None:
        yield from _leaves(path, inner, in_list or is_list(kind), depth + 1)
    elif types.is_struct(kind) and kind.num_fields:
        for field in kind:
            yield from _leaves((*path, field.name), field.type, in_list, depth + 1)
    else:
        usable = _value_type(kind) is not None
        yield Leaf(path, None if usable else f"type {kind} cannot be a feature", in_list)


def is_plain(kind: pa.DataType) -> bool:
    if types.is_list(kind) or types.is_large_list(kind):
        kind = kind.value_type
    return bool(_value_type(kind) == kind)


def extract(array: pa.Array, leaf: Leaf) -> pa.Array:
    """A leaf's values, from the array of its column. A field that is not there is null."""
    if leaf.made and types.is_struct(array.type):
        return leaf.made(array)
    if len(leaf.path) == 1 and is_plain(array.type):
        return array
    fields, offsets = list(leaf.path[1:]), None
    while fields or _inner(array.type) is not None:
        if is_list(array.type):
            starts, array = _open_list(array)
            offsets = starts if offsets is None else starts[offsets]
        elif _inner(array.type) is not None:
            array = _decoded(array)
        elif types.is_struct(array.type) and array.type.get_field_index(fields[0]) >= 0:
            array = array.flatten()[array.type.get_field_index(fields.pop(0))]
        elif array.null_count == len(array) or types.is_struct(array.type):
            array, fields = pa.nulls(len(array)), []
        else:
            raise pa.ArrowTypeError(f"column {leaf.path[0]!r} has changed to type {array.type}")
    array = _plain_values(array, leaf)
    return array if offsets is None else pa.LargeListArray.from_arrays(offsets, array)


def _open_list(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    if types.is_map(array.type):
        entries = pa.StructArray.from_arrays(array.values.flatten(), ["key", "value"])
        array = pa.ListArray.from_arrays(array.offsets, entries)
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), array.flatten()


def _decoded(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    if types.is_dictionary(array.type):
        values = array.dictionary
        # Polars keeps categories as views, which pyarrow cannot take from.
        return values.cast(_value_type(values.type) or values.type).take(array.indices)
    return pc.run_end_decode(array) if types.is_run_end_encoded(array.type) else array.storage


def _plain_values(array: pa.Array, leaf: Leaf) -> pa.Array:
    kind = _value_type(array.type)
    if kind is None:
        raise pa.ArrowTypeError(f"column {leaf.name!r} has type {array.type}")
    if types.is_duration(array.type):
        ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[array.type.unit]
        return pa.array(array.cast(pa.int64()).to_numpy(zero_copy_only=False) / ticks)
    # By way of text, a decimal rounds as the same digits in a CSV file would.
    return (array.cast(pa.large_string()) if types.is_decimal(array.type) else array).cast(kind)


def unencoded(array: pa.Array) -> pa.Array:
    """Without a dictionary or views, on which files may differ."""
    if types.is_dictionary(array.type):
        array = _decoded(array)
    view = types.is_string_view(array.type) or types.is_binary_view(array.type)
    return array.cast(_value_type(array.type)) if view else array


def as_cells(array: pa.Array) -> pa.Array:
    """Strings are trimmed, and null where empty, as the engine reads delimited text."""
    import pyarrow.compute as pc

    if array.type not in (pa.string(), pa.large_string()):
        return array
    text = pc.utf8_trim(array, BLANKS)
    return null_where(pc.equal(text, ""), text)


def null_where(chosen: pa.Array, text: pa.Array) -> pa.Array:
    """With a null as one choice, pyarrow 19's `if_else` garbles a slice of text."""
    import pyarrow.compute as pc

    return text.filter(pc.if_else(chosen, None, True), null_selection_behavior="emit_null")


def single_values(array: pa.Array) -> pa.Array:
    """Lists of at most one value, as those values."""
    if not is_list(array.type):
        return array
    starts, values = _open_list(array)
    return values.take(pa.array(starts[:-1], mask=np.diff(starts) == 0))
