"""A list of items for each of some users."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..schema.tally import distinct_values

Places: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Lists:
    """Items are places in some table. List i lies from `offsets[i]` to the next offset."""

    items: Places
    offsets: Places

    @classmethod
    def of_lengths(cls, items: NDArray[Any], lengths: Any) -> Self:
        offsets = np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])
        return cls(np.ascontiguousarray(items, np.int64), offsets)

    @classmethod
    def of(cls, array: pa.LargeListArray) -> Self:
        """A null is an empty list."""
        lengths = np.where(array.is_valid(), np.diff(array.offsets.to_numpy()), 0)
        return cls.of_lengths(array.flatten().to_numpy(), lengths)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Places:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Places:
        """Each item's list."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def arrow(self, values: NDArray[Any]) -> pa.LargeListArray:
        """With each item's own of the `values`."""
        return pa.LargeListArray.from_arrays(self.offsets, values[self.items])

    def spans(self, begins: Places, ends: Places) -> Self:
        """New lists, each a stretch of `items`."""
        lengths = ends - begins
        shifts = np.repeat(begins - (np.cumsum(lengths) - lengths), lengths)
        return self.of_lengths(self.items[np.arange(len(shifts)) + shifts], lengths)

    def take(self, chosen: Places | Mask | slice) -> Self:
        return self.spans(self.offsets[:-1][chosen], self.offsets[1:][chosen])

    def last(self, count: int) -> Self:
        return self.spans(np.maximum(self.offsets[:-1], self.offsets[1:] - count), self.offsets[1:])

    def without_last(self, counts: int | Mask) -> Self:
        return self.spans(self.offsets[:-1], self.offsets[1:] - counts)

    def where(self, kept: Mask) -> Self:
        before = np.concatenate([np.zeros(1, np.int64), np.cumsum(kept)])
        return type(self)(self.items[kept], before[self.offsets])

    def moved(self, places: Places) -> Self:
        """As places in another table, without the items whose place there is -1."""
        moved = type(self)(places[self.items], self.offsets)
        return moved.where(moved.items >= 0)

    def pairs(self) -> Places:
        """One number for each item and its list."""
        return self.owners << 32 | self.items

    def distinct(self) -> Self:
        pairs = distinct_values(self.pairs())
        return self.of_lengths(pairs & 0xFFFFFFFF, np.bincount(pairs >> 32, minlength=len(self)))
