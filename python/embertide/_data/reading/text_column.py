"""One column read as text beside a schema's own, so that any of its values can be named."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _core
from ..formats.leaves import is_list, is_text, null_where
from ..formats.split import Chunk, Split, Task, folded

NAME = "\0text"  # which is that of no column


class TextColumn:
    """`spelled` is given each chunk's distinct keys and their texts, by one thread at a time."""

    def __init__(
        self, column: str, spelled: Callable[[tuple[NDArray[np.uint64], pa.Array]], None]
    ) -> None:
        self._column, self._spelled, self._lock = column, spelled, threading.Lock()

    @property
    def feature(self) -> dict[str, Any]:
        return {"name": NAME, "type": "ids", "column": NAME}

    def sources(self, columns: Sequence[str]) -> list[str]:
        """What must be read to give these."""
        own = [name for name in columns if name != NAME]
        return own if folded(self._column) in map(folded, own) else [*own, self._column]

    def tasks(self, split: Split, columns: Sequence[str], **options: Any) -> Iterator[Task]:
        sources = self.sources(columns)
        alike = [*map(folded, sources)].index(folded(self._column))
        own = sources.index(self._column) if self._column in sources else alike
        for task in split.tasks(sources, **options):
            yield functools.partial(self._run, task, split, own, list(columns))

    def _run(self, task: Task, split: Split, own: int, columns: list[str]) -> Chunk:
        if (chunk := task()).batch is None:
            return chunk
        assert chunk.batch is not None
        arrays, texts = chunk.batch.columns, _as_text(chunk.batch.column(own))
        distinct = (texts.flatten() if is_list(texts.type) else texts).unique()
        keys, lengths = _core.column_keys([(distinct, split.text)], "", False, False)
        with self._lock:
            self._spelled((keys, distinct.filter(pa.array(lengths > 0))))
        arrays.insert(columns.index(NAME), texts)
        batch = pa.RecordBatch.from_arrays(arrays[: len(columns)], [""] * len(columns))
        return dataclasses.replace(chunk, batch=batch)


def _as_text(array: pa.Array) -> pa.Array:
    """Empty text and NaN are missing."""
    import pyarrow.compute as pc

    if is_list(array.type):
        ends = np.cumsum(array.value_lengths().fill_null(0).to_numpy(), dtype=np.int64)
        return pa.LargeListArray.from_arrays(np.append(0, ends), _as_text(array.flatten()))
    if pa.types.is_floating(array.type):
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**62))
        digits = pc.if_else(whole, array, None).cast(pa.int64(), safe=False).cast(pa.string())
        rest = pc.if_else(pc.is_nan(array), None, array).cast(pa.string())
        return pc.coalesce(digits, rest)
    if not is_text(array.type):
        array = array.cast(pa.string())
    return null_where(pc.equal(pc.binary_length(array), 0), array)
