"""Sorts Arrow rows by a key in their last column, through a file, so that every type is kept."""

import mmap
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._base.arguments import scratch_parent

Keys = NDArray[np.uint64]


def unnamed_file() -> IO[bytes]:
    """Not even a kill leaves it behind."""
    return tempfile.TemporaryFile(dir=scratch_parent())


def mapping_of(file: IO[bytes]) -> NDArray[np.uint8]:
    """It outlasts the file, and `_core.unmap_pages` takes it."""
    file.flush()
    return np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), np.uint8)


def keys_of(rows: pa.RecordBatch | pa.Table) -> Keys:
    keys: Keys = rows.column(rows.num_columns - 1).to_numpy()
    return keys


def sorted_batch(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    whole = pa.concat_batches(batches)
    return whole.take(np.argsort(keys_of(whole), kind="stable"))


class SortedRuns:
    def __init__(self, schema: pa.Schema, file: IO[bytes]) -> None:
        self._file = file
        self._writer = pa.ipc.new_stream(file, schema)

    def add(self, run: pa.RecordBatch) -> None:
        """Its rows are in order."""
        self._writer.write_batch(run)

    def merged(self, rows: int) -> Iterator[pa.RecordBatch]:
        """All in order, `rows` at a time. Equal keys stay together, which makes a batch longer."""
        self._writer.close()
        self._file.flush()
        mapped = mmap.mmap(self._file.fileno(), 0, prot=mmap.PROT_READ)
        runs = list(pa.ipc.open_stream(pa.py_buffer(mapped)))
        keys, starts = list(map(keys_of, runs)), [0] * len(runs)
        while sum(starts) < sum(map(len, runs)):
            coming = [each[start : start + rows] for each, start in zip(keys, starts, strict=True)]
            ends = np.add(starts, _counts_of_least(coming, rows)).tolist()
            yield sorted_batch([run[a:b] for run, a, b in zip(runs, starts, ends, strict=True)])
            mapped.madvise(mmap.MADV_DONTNEED)  # since mapped pages count against the budget
            starts = ends


def _counts_of_least(runs: list[Keys], count: int) -> list[int]:
    """How many of the `count` least keys each run has."""

    def up_to(key: int) -> list[int]:
        return [int(run.searchsorted(np.uint64(key), "right")) for run in runs]

    low, high = 0, 2**64 - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if sum(up_to(middle)) >= count else (middle + 1, high)
    return up_to(low)
