"""Data that a program hands over: tables, and streams of batches."""

import datetime
import decimal
import hashlib
import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .columnar import sliced
from .split import Request, Split, Task

READ_ONCE = "the stream can be read only once; pass a function that starts it, or cache=True"
_SINGLE = (
    *(str, bytes, int, float, np.generic, decimal.Decimal, datetime.date, datetime.timedelta),
    *(uuid.UUID, pa.Scalar, type(None), Mapping),
)


def split_of(given: Any) -> Split | None:
    """None for anything that is not data in memory."""
    if isinstance(given, Split):
        return given
    if is_series(given):
        raise TypeError("a Series is no table; one row of a frame is frame.iloc[[row]]")
    if is_table(given):
        return TableSplit(as_table(given))
    if are_rows(given):
        return TableSplit(as_table(as_columns(given)))
    if isinstance(given, Iterator | pa.RecordBatchReader):
        return StreamSplit(lambda: given, once=True)
    for method in ("to_batches", "collect_batches"):  # pyarrow's data sets, and Polars' lazy frames
        if hasattr(given, method):
            return StreamSplit(getattr(given, method))
    if hasattr(given, "__arrow_c_stream__"):
        return StreamSplit(lambda: pa.RecordBatchReader.from_stream(given))
    if callable(given):
        return StreamSplit(given)
    if isinstance(given, list | tuple):
        return StreamSplit(lambda: given) if given and all(map(is_table, given)) else None
    many = isinstance(given, Iterable) and not isinstance(given, str | bytes | np.ndarray | set)
    return StreamSplit(lambda: given) if many else None


def are_rows(given: object) -> bool:
    """Whether it is a list with a dict for each row. Dicts with nothing but lists are batches."""
    if not isinstance(given, list | tuple) or not all(isinstance(each, Mapping) for each in given):
        return False
    return any(is_one_value(value) for each in given for value in each.values())


def is_one_value(value: object) -> bool:
    kind = type(value)
    missing = kind.__module__.startswith("pandas") and kind.__name__ in ("NAType", "NaTType")
    return isinstance(value, _SINGLE) or missing or getattr(value, "ndim", None) == 0


def as_columns(records: Sequence[Any]) -> dict[Any, list[Any]]:
    """A record that lacks a name has a missing value there."""
    if not all(isinstance(each, Mapping) for each in records):
        raise TypeError("a request that is a list must hold a dict for each row")
    names = {name: None for each in records for name in each}
    return {name: [each.get(name) for each in records] for name in names}


def is_series(given: object) -> bool:
    return type(given).__module__.startswith("pandas") and type(given).__name__ == "Series"


def is_table(given: object) -> bool:
    frame = any(kind.__name__ == "DataFrame" for kind in type(given).__mro__)
    return frame or isinstance(given, Mapping | pa.Table | pa.RecordBatch)


def as_table(given: Any, copy: bool = False) -> pa.Table:
    if type(given).__module__.startswith("pandas"):
        given = given.reset_index() if any(given.index.names) else given
        named = [(f"c{name}" if type(name) is int else name, each) for name, each in given.items()]
    elif isinstance(given, Mapping):
        named = list(given.items())
    elif hasattr(given, "__arrow_c_stream__"):
        return pa.table(given)
    else:
        raise TypeError(
            f"a batch must be a dict of columns, a data frame or Arrow, not {repr(given)[:60]}"
        )
    arrays = [_as_array(str(name), values, copy) for name, values in named]
    for (name, _), array in zip(named, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise ValueError(
                f"column {name!r} has {len(array)} rows, but {named[0][0]!r} has {len(arrays[0])}"
            )
    return pa.Table.from_arrays(arrays, [str(name) for name, _ in named])


def _as_array(name: str, values: Any, copy: bool) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "__array__") and not hasattr(values, "name"):  # which a series has
        values = np.asanyarray(values)
        values = values.astype(values.dtype.newbyteorder("="), copy=copy)
        if values.ndim > 1:
            flat = pa.array(values.reshape(-1))
            return pa.FixedSizeListArray.from_arrays(flat, int(np.prod(values.shape[1:])))
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"column {name!r} must hold a value for each row, not {values!r}")
    return any_array(values)


def any_array(values: Any) -> pa.Array:
    """Mixed values, and integers that no one type holds, become text with the same keys."""
    for kind in (None, pa.uint64()):
        try:
            return pa.array(values, kind, from_pandas=True)
        except OverflowError:
            if not all(value is None or type(value) is int for value in values):
                break
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            break
    if any(isinstance(value, list | tuple | np.ndarray) for value in values):
        rows = [
            v if isinstance(v, list | tuple | np.ndarray) else [v] * (v is not None) for v in values
        ]
        starts = np.cumsum([0, *map(len, rows)])
        return pa.LargeListArray.from_arrays(starts, any_array(list(itertools.chain(*rows))))
    if all(value is None or isinstance(value, dict) for value in values):
        names = list({name: 0 for value in values for name in value or ()})
        fields = [any_array([(value or {}).get(name) for value in values]) for name in names]
        return pa.StructArray.from_arrays(fields, list(map(str, names)))
    return pa.array(map(_as_text, values), pa.large_binary())


def _as_text(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, float | np.floating) and (value != value or float(value).is_integer()):
        return None if value != value else b"%d" % int(value)
    return str(value).encode(errors="surrogatepass")


def _hashed(*parts: pa.Table) -> str:
    return hashlib.sha256(repr([part.to_pydict() for part in parts]).encode()).hexdigest()[:16]


class TableSplit(Split):
    rows_exact = True

    def __init__(self, table: pa.Table) -> None:
        super().__init__("the table in memory")
        self._table = table
        self.types, self.rows = table.schema, table.num_rows

    def _digest(self) -> str:
        return _hashed(self._table[:100], self._table[max(self.rows - 100, 0) :]) + str(self.rows)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        table = self._table.select(request.roots) if request.roots else self._table
        return sliced(table, 0, request.start)


class StreamSplit(Split):
    """Batches of any size. Only those that are being read are in memory."""

    def __init__(self, start: Callable[[], Iterable[Any]], once: bool = False) -> None:
        super().__init__("the stream")
        self._start = start
        self.once = once
        # The pass that has begun. Looking at its first batches leaves them for the next reader.
        self._rest: Iterator[pa.Table] | None = self._tables()
        self._held = list(itertools.islice(self._rest, 1))
        if not self._held:
            raise ValueError("the stream has no rows")
        self._first = self._held[0][:100]
        self.types = self._first.schema

    def _tables(self) -> Iterator[pa.Table]:
        # A generator may fill the same arrays again while these wait to be decoded.
        return filter(len, (as_table(each, copy=True) for each in self._start()))

    def _digest(self) -> str:
        return _hashed(self._first)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        roots, table = request.roots, None
        for table in self._peek() if request.peek and self._rest else self._take():
            if absent := [name for name in roots or () if name not in table.column_names]:
                raise ValueError(f"a batch of the stream has no column {absent[0]!r}")
            yield from sliced(table.select(roots) if roots else table)
        if table is None:
            raise ValueError(READ_ONCE)

    def _peek(self) -> Iterator[pa.Table]:
        yield from list(self._held)
        for table in self._rest or ():
            self._held.append(table)
            yield table

    def _take(self) -> Iterator[pa.Table]:
        rest, held, self._rest, self._held = self._rest, self._held[::-1], None, []
        while held:
            yield held.pop()
        yield from rest or (() if self.once else self._tables())
