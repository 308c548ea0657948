"""Finds each user's best items, and each item's most similar ones."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from ..._base.messages import note
from ..._data.events.lists import Lists, Mask, Places
from ..._data.events.log import Log, Users
from .approximate import SAMPLE_QUERIES, Index
from .shelf import Found, Shelf, most_popular
from .towers import Towers, Vectors

GROUP_RESULTS = 1 << 20
_Kept = TypeVar("_Kept")


class Retriever:
    """Of a model as it is now. It keeps the items' vectors. Many threads may use it."""

    def __init__(self, towers: Towers, counts: Places | None = None) -> None:
        """`counts` say what is popular, in place of the model's."""
        self.towers, self.log = towers, towers.log
        self.counts = self.log.counts if counts is None else counts
        self.every = np.arange(len(self.counts))
        self._lock = threading.RLock()
        self._kept: dict[object, tuple[object, Any]] = {}

    def kept(self, name: object, make: Callable[[], _Kept], purpose: object = None) -> _Kept:
        """Each name keeps one thing, which is made again when it is wanted for another purpose."""
        with self._lock:
            if name not in self._kept or self._kept[name][0] != purpose:
                self._kept.pop(name, None)  # so that the two are not held at once
                self._kept[name] = purpose, make()
            return cast(_Kept, self._kept[name][1])

    @property
    def shelf(self) -> Shelf:
        towers = self.towers
        return self.kept(
            "shelf",
            lambda: Shelf(self.every, towers.of_items(self.every), towers.dim, towers.threads),
        )

    def moved(self, log: Log) -> Iterator[Users]:
        """Another log's users, with their items as places here."""
        places = self.log.places_of(log.items.keys)
        return (users.having(users.lists.moved(places)) for users in log)

    def queries(self, users: Users) -> tuple[Vectors, Mask]:
        """The vectors of those who have an item that the model has learned, and who they are."""
        learned = users.lists.where(self.log.counts[users.lists.items] > 0)
        known = learned.lengths > 0
        return self.towers.of_users(users.having(learned).take(known)), known

    def sample(self, of_users: bool) -> tuple[Vectors, Lists]:
        """Queries and what they exclude, spread over the model's users or its items."""
        count = len(self.log.users.keys if of_users else self.every)
        places = np.arange(0, count, max(count // SAMPLE_QUERIES, 1))
        if not of_users:
            return self.shelf.vectors[places], Lists.of_lengths(places, np.ones_like(places))
        keys = self.log.users.keys[places]
        ids = self.log.users.rows(places, places >= 0, ["id"])["id"]
        users = Users(keys, ids, self.log.lists_of(keys))
        return self.queries(users)[0], users.lists


class Search:
    """For the best `k` among the `allowed` items, which are places in rising order, or all."""

    def __init__(
        self, retriever: Retriever, k: int, allowed: Places | None = None, approximate: bool = False
    ) -> None:
        self._retriever, self._k, self._allowed = retriever, k, allowed
        self._approximate = approximate
        self._rows = max(GROUP_RESULTS // k, 1)
        self._indexes: dict[bool, Index] = {}
        self.users = self.strangers = 0  # the second had no item that the model knows

    @property
    def index_recall(self) -> float | None:
        return next((index.recall for index in self._indexes.values()), None)

    def tell_strangers(self) -> None:
        many = f"{self.strangers:,} of the {self.users:,} users have"
        if self.strangers:
            note(
                "%s no history that the model knows, so popular items are recommended",
                many if self.users > 1 else "the user has",
            )

    @functools.cached_property
    def _shelf(self) -> Shelf:
        whole = self._retriever.shelf
        return whole if self._allowed is None else whole.only(self._allowed)

    def _searcher(self, of_users: bool) -> Shelf | Index:
        def make() -> Index:
            return Index(self._shelf, *self._retriever.sample(of_users), self._k)

        if not self._approximate:
            return self._shelf
        if of_users not in self._indexes:
            shared = self._allowed is None
            index = self._retriever.kept(("index", of_users), make, self._k) if shared else make()
            self._indexes[of_users] = index
        return self._indexes[of_users]

    def popular(self, seen: Lists) -> Found:
        retriever, allowed = self._retriever, self._allowed
        depth = 1 << (self._k + int(seen.lengths.max(initial=0))).bit_length()
        places = retriever.every if allowed is None else allowed
        make = functools.partial(
            most_popular, retriever.counts, places, depth, retriever.towers.threads
        )
        shelf = retriever.kept(("popular", depth), make) if allowed is None else make()
        return shelf.nearest(np.ones((len(seen), 1), np.float32), seen, self._k)

    def for_users(self, users: Users) -> Found:
        queries, known = self._retriever.queries(users)
        self.users, self.strangers = self.users + len(users), self.strangers + int((~known).sum())
        if known.all():
            return self._searcher(True).nearest(queries, users.lists, self._k)
        shape = len(users), self._k
        found = Found(np.empty(shape, np.int64), np.empty(shape, np.float32))
        found.places[~known], found.scores[~known] = self.popular(users.lists.take(~known))
        if known.any():
            own = self._searcher(True).nearest(queries, users.lists.take(known), self._k)
            found.places[known], found.scores[known] = own
        return found

    def in_parts(self, count: int) -> list[Places]:
        """Few enough for their results to be held."""
        return np.split(np.arange(count), range(self._rows, count, self._rows))

    def recommend(self, groups: Iterable[Users]) -> Iterator[pa.Table]:
        for group in groups:
            for users in map(group.take, self.in_parts(len(group))):
                yield self._table(("user", "item"), users.ids, self.for_users(users))

    def similar(self, places: Places) -> Iterator[pa.Table]:
        self._rows = min(self._rows, 8192)
        for own in (places[part] for part in self.in_parts(len(places))):
            itself = Lists.of_lengths(own, np.ones_like(own))
            found = self._searcher(False).nearest(
                self._retriever.shelf.vectors[own], itself, self._k
            )
            yield self._table(("item", "similar"), self._retriever.log.item_ids(own), found)

    def _table(self, names: tuple[str, str], askers: pa.Array, found: Found) -> pa.Table:
        rows, ranks = np.nonzero(found.places >= 0)
        columns = {
            names[0]: askers.take(rows),
            "rank": (ranks + 1).astype(np.int32),
            names[1]: self._retriever.log.item_ids(found.places[rows, ranks]),
            "score": found.scores[rows, ranks],
        }
        return pa.table(columns)
