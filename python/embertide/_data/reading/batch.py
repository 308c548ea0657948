"""Batches as NumPy arrays, and a pass over them."""

from collections.abc import Generator, Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base.aligned import aligned_empty
from ..._base.face import inner
from ..schema.schema import Schema


class Layout:
    """Where a schema's features are in a batch."""

    def __init__(self, schema: Schema) -> None:
        self.weighted = {each["name"] for each in inner(schema).sparse if "weights" in each}
        self.sparse = {name: place for place, name in enumerate(schema.sparse)}
        self.dense: dict[str, slice] = {}
        start = 0
        for each in inner(schema).dense:
            self.dense[each["name"]] = slice(start, start := start + each["width"])
        self.has_weights = schema.weight is not None


class Batch:
    """Rows of a `Dataset`. Its arrays are its own, and start on 64-byte boundaries."""

    def __init__(self, core: _core.Batch, layout: Layout) -> None:
        self._core = core
        self._layout = layout

    def __len__(self) -> int:
        return self._core.rows

    @property
    def labels(self) -> NDArray[np.float32]:
        """The labels, with the shape (rows, labels)."""
        return self._core.labels()

    @property
    def weights(self) -> NDArray[np.float32] | None:
        """Each row's weight, if the schema has a weight column."""
        return self._core.weights() if self._layout.has_weights else None

    @property
    def dense(self) -> NDArray[np.float32]:
        """All dense features side by side, after their transforms: shape (rows, values)."""
        return self._core.dense()

    def values(self, feature: str) -> NDArray[np.float32]:
        """A copy of one dense feature's columns of `dense`: shape (rows, width)."""
        part = self.dense[:, self._layout.dense[feature]]
        aligned = aligned_empty(part.shape)
        aligned[:] = part
        return aligned

    def keys(self, feature: str) -> NDArray[np.int64]:
        """A sparse feature's keys, bag after bag."""
        return self._core.keys(self._layout.sparse[feature]).view(np.int64)

    def offsets(self, feature: str) -> NDArray[np.int32]:
        """Where each row's bag starts in `keys(feature)`, and where the last one ends."""
        return self._core.offsets(self._layout.sparse[feature]).view(np.int32)

    def key_weights(self, feature: str) -> NDArray[np.float32] | None:
        """The weight of each of `keys(feature)`, if the feature has weights."""
        place = self._layout.sparse[feature]
        return self._core.id_weights(place) if feature in self._layout.weighted else None


class Batches(Iterator[Batch]):
    """One pass over a `Dataset`. Reading stops when it is closed or let go of."""

    def __init__(self, batches: Generator[Batch, None, None], epoch: int, start: int) -> None:
        self._batches = batches
        self._epoch = epoch
        self._taken = start

    def __next__(self) -> Batch:
        batch = next(self._batches)
        self._taken += 1
        return batch

    @property
    def position(self) -> dict[str, int]:
        """Counts the batches taken, not those read ahead. `data.batches(**position)` goes on."""
        return {"epoch": self._epoch, "start": self._taken}

    def close(self) -> None:
        """Stops the reading, and frees its threads and buffers."""
        self._batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
