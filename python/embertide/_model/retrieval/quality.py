"""Recall, NDCG and coverage over all items, beside those of recommending what is popular."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.progress import Progress
from ..._data.events.lists import Lists, Places
from ..._data.events.log import Log, Users
from ..._data.events.windows import held_out
from .retriever import Retriever, Search

K = 10


@dataclass
class Cases:
    """`users` have what they had seen, and `answers` what they chose next that the model knows."""

    users: Users
    answers: Lists
    wanted: Places  # how many new items each chose, known or not


class _Tally:
    def __init__(self, items: int, k: int) -> None:
        self._gains = 1 / np.log2(np.arange(k) + 2)
        self._shown = np.zeros(items, bool)
        self._recall = self._ndcg = 0.0

    def add(self, places: Places, answers: Lists, wanted: Places) -> None:
        hits = np.isin(np.arange(len(places))[:, None] << 32 | places, answers.pairs())
        best = np.cumsum(self._gains)[np.minimum(wanted, len(self._gains)) - 1]
        self._recall += float((hits.sum(1) / wanted).sum())
        self._ndcg += float(((hits * self._gains).sum(1) / best).sum())
        self._shown[places[places >= 0]] = True

    def result(self, users: int) -> dict[str, float]:
        coverage = float(self._shown.mean())
        return {"recall": self._recall / users, "ndcg": self._ndcg / users, "coverage": coverage}


def measure(
    retriever: Retriever,
    cases: Iterable[Cases],
    k: int,
    progress: Progress,
    between_groups: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    search, wanted, known = Search(retriever, k), 0, 0
    own, popular = (_Tally(len(retriever.every), k) for _ in range(2))
    with progress:
        for asked in cases:
            for part in search.in_parts(len(asked.users)):
                if len(part := part[asked.wanted[part] > 0]):
                    users, truth = (
                        asked.users.take(part),
                        (asked.answers.take(part), asked.wanted[part]),
                    )
                    own.add(search.for_users(users).places, *truth)
                    popular.add(search.popular(users.lists).places, *truth)
            wanted, known = wanted + int(asked.wanted.sum()), known + len(asked.answers.items)
            progress.update(search.users)
            between_groups()
    if search.users == 0:
        raise ValueError(
            "every item in the evaluation data is in its user's history already, and those are "
            "never recommended; give later events, or --history with only the earlier ones"
        )
    return {
        "users": search.users,
        "k": k,
        **own.result(search.users),
        "popularity": popular.result(search.users),
        "users_without_history": search.strangers,
        "unknown_items": 1 - known / wanted,
    }


def _unseen(chosen: Lists, seen: Lists) -> Lists:
    return chosen.where(~np.isin(chosen.pairs(), seen.pairs()))


def later_cases(model: Log, history: Log, later: Log) -> Iterator[Cases]:
    seen_here, chosen_here = (model.places_of(each.items.keys) for each in (history, later))
    seen_later = later.places_of(history.items.keys)
    for users in later:
        seen = history.lists_of(users.keys)
        new = _unseen(users.lists.distinct(), seen.moved(seen_later))
        yield Cases(users.having(seen.moved(seen_here)), new.moved(chosen_here), new.lengths)


def last_cases(log: Log) -> Iterator[Cases]:
    """Of the events that training holds out."""
    for first in log.groups:
        users = (group := log.group(first)).take(held_out(log, first, group))
        seen = users.lists.without_last(1)
        new = _unseen(users.lists.last(1), seen)
        yield Cases(users.having(seen), new, new.lengths)
