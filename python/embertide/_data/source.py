"""A list of splits, and its form for the engine."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from .. import _core
from .._messages import note, printable
from .columnar import ParquetSplit, TableSplit
from .delimited import DelimitedSplit
from .paths import expand
from .split import Expected, Split


class Source:
    def __init__(self, given: object) -> None:
        self._parts: Sequence[str | Split]
        if isinstance(given, Mapping) or hasattr(given, "__arrow_c_stream__"):
            self._parts = [TableSplit(given)]
        else:
            self._parts = [os.path.normpath(path) for path in expand(_patterns(given))]
        self._opened: dict[tuple[int, Expected], Split] = {}

    def __len__(self) -> int:
        return len(self._parts)

    def split(self, number: int, expected: Expected) -> Split:
        part = self._parts[number]
        if isinstance(part, Split):
            return part
        if (number, expected) not in self._opened:
            self._opened[number, expected] = _open_file(part, expected)
        return self._opened[number, expected]

    def checked_splits(self, columns: Sequence[str], expected: Expected) -> list[Split]:
        """Opens every split, so that a missing column stops a run before it starts."""
        splits = [self.split(number, expected) for number in range(len(self))]
        for split in splits:
            if isinstance(split, DelimitedSplit) and split.lacks_labels:
                problem = f"{split.name} has no header, and is short of exactly the label column"
                if not set(expected.labels).isdisjoint(columns):
                    raise ValueError(f"{problem}, {', '.join(expected.labels)}")
                note("%s; the other columns are matched in order", problem)
            split.require(columns)
        return splits


def engine_source(splits: Sequence[Split], columns: Sequence[str]) -> _core.Source:
    def read(number: int) -> Iterator[pa.RecordBatch]:
        return splits[number].read(columns)

    infos = [(printable(s.name), None if s.delimited else s.rows, s.delimited) for s in splits]
    return _core.Source.of(infos, read)


def _patterns(given: object) -> list[str]:
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(
            "data must be a path, a list of paths, a dict of columns or an Arrow table, "
            f"not {repr(given)[:60]}"
        )
    return [os.path.expanduser(item) for item in items]


def _open_file(path: str, expected: Expected) -> Split:
    with open(path, "rb") as file:
        parquet = file.read(4) == b"PAR1" or path.endswith(".parquet")
    return ParquetSplit(path) if parquet else DelimitedSplit(path, expected)
