"""A search of only the items' nearest clusters, by Faiss, with its recall measured."""

import math

import numpy as np

from ..._base.extras import optional
from ..._base.messages import note
from ..._data.events.lists import Lists
from .shelf import Found, Shelf
from .towers import Vectors

WANTED_RECALL = 0.95
SAMPLE_QUERIES = 1000
CLUSTER_SAMPLE = 40  # items, which is about the least that Faiss asks for
MOST_SPARE = 256  # results beyond k, which excluded items may use up


class Index:
    """It holds a copy of the vectors in memory."""

    def __init__(self, shelf: Shelf, queries: Vectors, excluded: Lists, k: int) -> None:
        """Half of the queries settle how many clusters are read, and the others measure that."""
        faiss = optional("faiss", "approximate", "an approximate search")
        faiss.omp_set_num_threads(shelf.threads)
        self._shelf, count = shelf, len(shelf.places)
        clusters = max(min(round(2 * math.sqrt(count)), count // CLUSTER_SAMPLE), 1)
        self._index = faiss.index_factory(
            shelf.dim, f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT
        )
        self._index.cp.min_points_per_centroid = 1
        self._index.train(shelf.vectors[:: max(count // (clusters * CLUSTER_SAMPLE), 1)])
        for _, block in shelf.blocks():
            self._index.add(block)
        exact = shelf.nearest(queries, excluded, k).places

        def recall(chosen: slice) -> float:
            found = self.nearest(queries[chosen], excluded.take(chosen), k).places
            kept = map(np.isin, exact[chosen], found)
            return float(np.concatenate(list(kept))[exact[chosen].ravel() >= 0].mean())

        while self._index.nprobe < clusters and recall(slice(0, None, 2)) < WANTED_RECALL:
            self._index.nprobe = min(math.ceil(self._index.nprobe * 1.4), clusters)
        self.recall = recall(slice(len(queries) > 1, None, 2))
        note(
            f"the approximate index reads {self._index.nprobe:,} of its {clusters:,} clusters, and "
            f"finds {self.recall:.1%} of the exact top {k} in a sample"
        )

    def nearest(self, queries: Vectors, excluded: Lists, k: int) -> Found:
        """A query whose clusters have too few items is searched exactly."""
        own = self._shelf.rows_of(excluded)
        spare = min(int(own.lengths.max(initial=0)), MOST_SPARE)
        scores, rows = self._index.search(queries, k + spare)
        pairs = np.arange(len(queries))[:, None] << 32 | rows
        dropped = (rows < 0) | np.isin(pairs, own.pairs())
        order = np.argsort(dropped, axis=1, kind="stable")[:, :k]
        rows, scores, dropped = (np.take_along_axis(x, order, 1) for x in (rows, scores, dropped))
        found = Found(self._shelf.places[rows], scores)
        if len(short := np.flatnonzero(dropped.any(1))):
            exact = self._shelf.nearest(queries[short], excluded.take(short), k)
            found.places[short], found.scores[short] = exact
        return found
