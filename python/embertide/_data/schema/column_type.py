"""Finds one Arrow type for a column's values in all files, and gives them that type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.leaves import as_cells, is_list, is_text, null_where, single_values, unencoded
from ..formats.split import Split
from .sample import ColumnSample

_INTEGER = r"^(0|-?[1-9][0-9]*)$"
# Such as 007 and 61e4, or too long for a float to hold.
_CODE = r"^(0[0-9]|[0-9]+[eE][0-9]+$|-?[0-9]{16,}$)"


class ColumnType:
    def __init__(self, name: str) -> None:
        self._name = name
        self._type = pa.null()
        self._negative = False  # whether any integer is
        self._lists = False  # whether a split with `loose_lists` has shown a real one

    def add(self, array: pa.Array, split: Split) -> None:
        array = unencoded(array)
        if split.text.delimited and is_text(array.type):  # which a joined column need not be
            array = _typed_cells(array, split)
        elif split.loose_lists:
            self._lists |= is_list(array.type) and (pc.max(array.value_lengths()).as_py() or 0) > 1
            array = _with_strings(array.flatten() if is_list(array.type) else array)
        if pa.types.is_signed_integer(array.type):
            self._negative |= (pc.min(array).as_py() or 0) < 0
        self._type = self._joined(self._type, array.type)

    def _joined(self, old: pa.DataType, new: pa.DataType) -> pa.DataType:
        if pa.uint64() in (old, new) and pa.types.is_integer(old) and pa.types.is_integer(new):
            return pa.string() if self._negative else pa.uint64()
        if {pa.types.is_integer(old), pa.types.is_integer(new)} == {True, False} and any(
            map(pa.types.is_floating, (old, new))
        ):
            return pa.float64()
        try:
            both = [pa.schema([("", kind)]) for kind in (old, new)]
            return pa.unify_schemas(both, promote_options="permissive").field(0).type
        except pa.ArrowException:
            if pa.types.is_nested(old) or pa.types.is_nested(new):
                raise ValueError(f"column {self._name!r} has both type {old} and {new}") from None
            return pa.string()

    def result(self) -> pa.DataType:
        return pa.list_(self._type) if self._lists else self._type

    def cast(self, array: pa.Array, split: Split) -> pa.Array:
        array, kind = unencoded(array), self.result()
        if array.null_count == len(array):
            return pa.nulls(len(array), kind)
        if split.text.delimited and is_text(array.type):
            array = _cells(array) if is_text(kind) else _typed_cells(array, split)
        elif split.loose_lists and not self._lists:
            array = single_values(array)
        elif split.loose_lists and not is_list(array.type):
            array = pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32), array)
        try:
            if is_text(kind) and not is_text(array.type):
                array = array.cast(pa.string())
            return array.cast(kind)
        except pa.ArrowException as error:
            raise ValueError(f"{split.name}, column {self._name!r}: {error}") from None


def _with_strings(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.string()) if array.type == pa.binary() else array
    except pa.ArrowInvalid:
        return array


def _cells(array: pa.Array) -> pa.Array:
    return as_cells(_with_strings(array))


def _typed_cells(array: pa.Array, split: Split) -> pa.Array:
    """As integers or floats if that changes no key and no number, and otherwise as text."""
    text = _cells(array)
    if text.null_count == len(text):
        return pa.nulls(len(text))
    numbers = ColumnSample([(text, split.text)]).row_numbers()
    if np.isinf(numbers).any() or pc.any(pc.match_substring_regex(text, "^[tTfF]")).as_py():
        return text
    known = null_where(pa.array(np.isnan(numbers)), text)
    if known.null_count == len(known):
        return text
    if pc.all(pc.match_substring_regex(known, _INTEGER)).as_py():
        for kind in (pa.int64(), pa.uint64()):
            try:
                return known.cast(kind)
            except pa.ArrowInvalid:
                continue
    if pc.any(pc.match_substring_regex(known, _CODE)).as_py():
        return text
    return pa.array(numbers, from_pandas=True)
