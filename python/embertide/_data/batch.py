"""A batch as NumPy arrays."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray


class Batch:
    """Rows of a `Dataset`. Its arrays are its own, and start on 64-byte boundaries."""

    def __init__(
        self,
        labels: NDArray[np.float32],
        dense: NDArray[np.float32],
        bags: Mapping[str, tuple[NDArray[np.uint64], NDArray[np.uint32] | None]],
    ) -> None:
        self.labels = labels
        """Shape (rows, labels)."""
        self.dense = dense
        """Shape (rows, dense columns), after the schema's transforms."""
        self._bags = bags

    def __len__(self) -> int:
        return len(self.labels)

    def keys(self, column: str) -> NDArray[np.int64]:
        """A sparse column's keys, bag after bag."""
        return self._bags[column][0].view(np.int64)

    def offsets(self, column: str) -> NDArray[np.int32]:
        """Where each row's bag starts in `keys(column)`, and where the last one ends."""
        offsets = self._bags[column][1]
        if offsets is None:
            return np.arange(len(self) + 1, dtype=np.int32)
        return offsets.view(np.int32)
