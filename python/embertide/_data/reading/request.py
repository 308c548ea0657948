"""Turns any request into Arrow arrays, by the rules for a table in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from ..._base.face import inner
from ..formats.in_memory import (
    TableSplit,
    are_rows,
    as_columns,
    as_table,
    is_one_value,
    is_series,
    is_table,
)
from ..formats.leaves import MAX_DEPTH, Leaf, extract
from ..formats.spark_vectors import are_vector_fields
from ..formats.split import folded, no_such_column
from ..schema.schema import Schema


def as_data(given: Any, schema: Schema) -> object:
    """Gives the requests that no Dataset takes, rows and single values, the form of a table."""
    given = as_records(given, schema)
    if are_rows(given):
        return as_columns(given)
    if not isinstance(given, Mapping) or not any(map(is_one_value, given.values())):
        return given
    own = {name: values for name, values in given.items() if not is_one_value(values)}
    for name in own.keys() & inner(schema).list_columns():
        _check_lists(name, own[name], "give a list for each row")
    rows = len(as_table(own)) if own else 1
    shared = as_table({name: _one_row(given[name]) for name in given if name not in own})
    repeated = shared.take(np.zeros(rows, np.int64))
    return dict(zip(repeated.column_names, repeated.columns, strict=True)) | own


def as_records(given: Any, schema: Schema) -> Any:
    """A row of a data frame, or a list of them, becomes a list of dicts."""
    if is_series(given):
        return [_record(given, schema)]
    if isinstance(given, list | tuple) and given and is_series(given[0]):
        return [_record(each, schema) if is_series(each) else each for each in given]
    return given


def _record(row: Any, schema: Schema) -> dict[str, Any]:
    way = "pass a data frame, such as frame.iloc[[i]]"
    if not all(isinstance(name, str) for name in row.index):
        raise TypeError(f"a Series is taken as one row, with column names for its index; {way}")
    ids = {folded(each["column"]) for each in inner(schema).sparse if each["type"] == "ids"}
    for name, value in row.items():
        if folded(name) in ids and isinstance(value, float) and abs(value) >= 2**53:
            raise ValueError(f"the Series has rounded the id in {name!r} to a float; {way}")
    return dict(row.items())


class Request:
    """`columns` has an array for each name, and whether all `rows` share its one value.

    `found` has them by name. If they are `optional`, those that the request lacks are left out.
    """

    def __init__(
        self,
        names: Sequence[str],
        lists: set[str],
        rows: object,
        shared: Mapping[str, Any],
        optional: bool = False,
    ) -> None:
        self._wanted = {
            folded(name[:end])
            for name in names
            for end in [len(name), *(i for i, letter in enumerate(name) if letter == ".")]
        }
        given = [*shared]
        common = self._chosen(shared)
        if isinstance(rows, Mapping):
            given += rows
            own = self._chosen(rows)
            for name in own.keys() & common.keys():
                raise ValueError(f"the request has column {name!r} both shared and not")
            for name in [name for name, value in own.items() if is_one_value(value)]:
                common[name] = own.pop(name)
            for name in own.keys() & lists:
                _check_lists(name, own[name], "give a list for each row, or put one list in shared")
            table = as_table(own)
            self.rows = len(table) if own else 1
        elif is_table(rows) or hasattr(rows, "__arrow_c_stream__"):
            if type(rows).__module__.startswith("pandas"):
                self._chosen(rows)
            table = as_table(rows)
            self.rows = len(table)
        else:
            raise TypeError(
                f"a request is a dict, a list of dicts, a data frame or Arrow, "
                f"not {repr(rows)[:60]}"
            )
        tables = [table, as_table({name: _one_row(value) for name, value in common.items()})]
        found = [_arrays(each, names) for each in tables]
        self._given, self._tables = given, tables
        self.found: dict[str, tuple[pa.Array, bool]] = {}
        for name in names:
            places = [place for place, arrays in enumerate(found) if name in arrays]
            if not places and not optional:
                self.refuse_lack_of(name)
            if len(places) > 1:
                raise ValueError(f"the request has column {name!r} both shared and not")
            if places:
                self.found[name] = found[places[0]][name], places[0] == 1
        self.columns = list(self.found.values())

    def refuse_lack_of(self, name: str) -> NoReturn:
        known = [*map(str, self._given), *(n for t in self._tables for n in TableSplit(t).columns)]
        raise ValueError(no_such_column("the request", name, list(dict.fromkeys(known))))

    def _chosen(self, columns: Any) -> dict[str, Any]:
        chosen = {str(n): value for n, value in columns.items() if folded(str(n)) in self._wanted}
        for name, value in chosen.items():
            _check_types(name, [value], 0)
            struct = isinstance(value, Mapping) and not are_vector_fields(value)
            if struct and folded(name) + "." not in self._parents():
                raise TypeError(f"column {name!r} must hold ids or numbers, not a dict")
        return chosen

    def _parents(self) -> set[str]:
        return {name[: name.rfind(".") + 1] for name in self._wanted}


def _one_row(value: Any) -> Any:
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    if isinstance(value, np.generic | np.ndarray) and not np.ma.isMaskedArray(value):
        return np.asarray(value)[None]
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(value, method):
            return [getattr(value, method)()]
    return [list(value) if isinstance(value, range) else value]


def _check_types(name: str, values: Iterable[Any], depth: int) -> None:
    """Any other object would become text, and so an id that nobody meant."""
    if depth > MAX_DEPTH:
        raise ValueError(f"column {name!r} is nested beyond the limit of {MAX_DEPTH} levels")
    for value in values:
        if isinstance(value, Mapping):
            _check_types(name, value.values(), depth + 1)
        elif isinstance(value, list | tuple) or str(getattr(value, "dtype", "")) == "object":
            _check_types(name, value.flat if isinstance(value, np.ndarray) else value, depth + 1)
        elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "cV":
            raise TypeError(f"column {name!r} cannot hold values of type {value.dtype}")
        elif not (is_one_value(value) or isinstance(value, range) or hasattr(value, "__array__")):
            raise TypeError(f"column {name!r} cannot hold a value of type {type(value).__name__}")


def _check_lists(name: str, column: Any, way: str) -> None:
    if isinstance(column, np.ndarray):
        flat = column.ndim == 1 and column.dtype != object
    else:
        flat = isinstance(column, list | tuple) and all(map(is_one_value, column))
        flat = flat and any(not isinstance(each, Mapping | None) for each in column)
    if flat and len(column):
        raise ValueError(f"column {name!r} holds lists: {way}")


def _arrays(table: pa.Table, names: Sequence[str]) -> dict[str, pa.Array]:
    split = TableSplit(table)
    split.name = "the request"
    known = split.readable()
    present = [name for name in names if folded(name) in known]
    arrays = {}
    for name, leaf in zip(present, split.locate(present), strict=True):
        assert isinstance(leaf, Leaf)
        column = table.column(leaf.path[0])
        whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        arrays[name] = extract(whole, leaf)
    return arrays
