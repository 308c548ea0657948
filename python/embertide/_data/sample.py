"""A bounded sample of a source's rows."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import _core
from .source import Source
from .split import Expected, Split

MAX_FILES = 32
MAX_ROWS = 100_000
MAX_CELLS = 2_000_000


@dataclass
class ColumnSample:
    # Each chunk, and whether it came from delimited text.
    chunks: list[tuple[pa.Array, bool]] = field(default_factory=list)

    def any_type(self, test: Callable[[pa.DataType], bool]) -> bool:
        return any(test(array.type) for array, _ in self.chunks)

    def numbers(self) -> NDArray[np.float64]:
        """NaN where a value is missing, and infinity where it is no number."""
        return np.concatenate(
            [
                np.full(len(array), np.inf)
                if pa.types.is_nested(array.type)
                else _core.column_numbers(array)
                for array, _ in self.chunks
            ]
        )

    def keys(self) -> tuple[NDArray[np.uint64], int]:
        """All keys, and the number of rows that have none. Raises ValueError for a bad id."""
        bags = [_core.column_keys(array, delimited) for array, delimited in self.chunks]
        empty = sum(int((np.diff(ends) == 0).sum()) for _, ends in bags if ends is not None)
        return np.concatenate([keys for keys, _ in bags]), empty


def take_sample(
    source: Source, columns: Sequence[str], expected: Expected
) -> tuple[dict[str, ColumnSample], int]:
    """The first rows of files that are spread evenly over the source, and their count."""
    splits = source.checked_splits(columns, expected)
    filled = [split for split in splits if split.rows > 0]
    count = min(len(filled), MAX_FILES)
    wanted = min(MAX_ROWS, max(MAX_CELLS // max(len(columns), 1), 1000))
    samples = {name: ColumnSample() for name in columns}
    rows = 0
    for i in range(count):
        share = (wanted - rows) // (count - i)
        rows += _add_rows(filled[i * len(filled) // count], share, samples)
    if rows == 0:
        others = f", and nor do the other {len(splits) - 1} files" if len(splits) > 1 else ""
        raise ValueError(f"{splits[0].name} has no rows{others}")
    return samples, rows


def _add_rows(split: Split, wanted: int, samples: dict[str, ColumnSample]) -> int:
    rows = 0
    with contextlib.closing(split.read(list(samples))) as chunks:
        for chunk in chunks:
            count = min(len(chunk), wanted - rows)
            for sample, array in zip(samples.values(), chunk.columns, strict=True):
                # A copy, since a slice would keep its whole chunk in memory.
                sample.chunks.append((pa.concat_arrays([array[:count]]), split.delimited))
            rows += count
            if rows == wanted:
                break
    return rows
