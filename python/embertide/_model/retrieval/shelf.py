"""Items' vectors, and the exact search among them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._data.events.lists import Lists, Places
from ..._data.formats.sorted_runs import mapping_of, unnamed_file
from .towers import Vectors

BLOCK_BYTES = 32 << 20


class Found(NamedTuple):
    """k items for each query, best first. Where items run out, the place is -1."""

    places: Places
    scores: Vectors


class Shelf:
    """More than a block of vectors lie in a mapped file, which the system may drop from memory."""

    def __init__(self, places: Places, parts: Iterable[Vectors], dim: int, threads: int) -> None:
        """`places` are the items' in the model, in rising order."""
        self.places, self.dim, self.threads = places, dim, threads
        self._block_rows = max(BLOCK_BYTES // (4 * dim), 1)
        self._mapped = None
        if len(places) <= self._block_rows:
            self.vectors = np.concatenate([np.empty((0, dim), np.float32), *parts])
            return
        with unnamed_file() as file:
            file.writelines(part.data for part in parts)
            self._mapped = mapping_of(file)
        self.vectors = self._mapped.view(np.float32).reshape(-1, dim)

    def only(self, places: Places) -> "Shelf":
        """Of one that has every item."""
        parts = np.split(places, range(self._block_rows, len(places), self._block_rows))
        return Shelf(places, (self.vectors[part] for part in parts), self.dim, self.threads)

    def blocks(self, release: bool = True) -> Iterator[tuple[int, Vectors]]:
        for first in range(0, len(self.vectors), self._block_rows):
            yield first, self.vectors[first : first + self._block_rows]
            if self._mapped is not None and release:
                _core.unmap_pages(self._mapped)

    def rows_of(self, lists: Lists) -> Lists:
        """From places in the model to rows here, without the items that are not."""
        rows = self.places.searchsorted(lists.items)
        here = rows < len(self.places)
        here[here] = self.places[rows[here]] == lists.items[here]
        return Lists(rows, lists.offsets).where(here)

    def nearest(self, queries: Vectors, excluded: Lists, k: int) -> Found:
        own = self.rows_of(excluded)
        best = Found(
            np.full((len(queries), k), -1), np.full((len(queries), k), -np.inf, np.float32)
        )
        # Mapping the pages again would cost one request more than its search.
        for first, block in self.blocks(release=len(queries) > 1):
            rows, scores = _core.nearest(
                block, queries, own.items - first, own.offsets, k, self.threads
            )
            found = Found(np.where(rows < 0, -1, self.places[rows + first]), scores)
            best = _better(best, found) if first else found
        return best


def _better(earlier: Found, later: Found) -> Found:
    places = np.hstack([earlier.places, later.places])
    scores = np.hstack([earlier.scores, later.scores])
    order = np.argsort(-scores, axis=1, kind="stable")[:, : earlier.places.shape[1]]
    return Found(np.take_along_axis(places, order, 1), np.take_along_axis(scores, order, 1))


def most_popular(counts: Places, places: Places, depth: int, threads: int) -> Shelf:
    """The `depth` items of these with most events. To the query [1], an item's score is its share
    of all events."""
    top = np.sort(places[np.argsort(-counts[places], kind="stable")[:depth]])
    shares = (counts[top] / counts.sum()).astype(np.float32)
    return Shelf(top, [shares[:, None]], 1, threads)
