"""What a `Model` and a `Predictor` offer, if they are of `TwoTower` or `SASRec`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import pyarrow as pa

from ..._base.arguments import whole
from ..._base.face import inner
from ..._base.options import Option, Path, Switch, Whole, checked
from ..._data.schema.schema import Schema
from ..analysis.evaluation import Questions

if TYPE_CHECKING:
    from .asking import Asking
    from .retriever import Search

MOST_K = 10_000

TopK: TypeAlias = Annotated[int, Whole("items to find for each", "K", most=MOST_K)]
Allowed: TypeAlias = Annotated[object, Option("a file of the only items to pick from", "FILE")]
History: TypeAlias = Annotated[
    object, Path("the users' earlier events (default: those of training)", "EVENTS", many=True)
]
Approximate: TypeAlias = Annotated[bool, Switch("search an index, and report its recall")]


class Recommends:
    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    def _asking(self) -> "Asking":
        raise NotImplementedError

    @checked()
    def recommend(
        self,
        events: object = None,
        k: TopK = 10,
        *,
        user: object = None,
        history: object = None,
        allowed: Allowed = None,
        approximate: Approximate = False,
    ) -> pa.Table:
        """The best `k` items that each user has not had: rows of `user`, `rank`, `item`, `score`.

        `events` are `Events`, or any source with the columns of those in training. In their place,
        give one `user`, or a `history` of ids from oldest to newest, or both. A user alone has the
        history from training, and with none of the three, every such user is served. Whoever has no
        known item gets the popular ones.

        `allowed` is a list of the only ids to pick from, or a source with a column of them. An
        `approximate` search says its measured recall, which is also in the table's metadata.
        """
        asking = self._asking()
        search = asking.search(k, allowed, approximate)
        return _whole(search.recommend(asking.users(events, user, history)), search)

    @checked()
    def similar(
        self,
        k: TopK = 10,
        *,
        items: object = None,
        allowed: Allowed = None,
        approximate: Approximate = False,
    ) -> pa.Table:
        """The `k` nearest others of each item, or of these `items`: rows of `item`, `rank`,
        `similar` and `score`, which is the cosine. The other arguments are as for `recommend`."""
        asking = self._asking()
        search = asking.search(k, allowed, approximate)
        return _whole(search.similar(asking.items(items, "items")), search)

    def item_vectors(self, items: object = None) -> pa.Table:
        """Each `item` and its `vector`, whose product with a user's is the score.

        `items` is a table of ids and their attributes, which may be new to the model.
        """
        return pa.concat_tables(self._asking().item_vectors(items))


def asking_of(owner: Recommends) -> "Asking":
    return owner._asking()  # noqa: SLF001


def evaluate_events(
    owner: Recommends, data: object, history: object, k: int | None, asked: Questions
) -> dict[str, Any] | None:
    """None for a model that ranks."""
    if inner(owner.schema).of_events:
        k = None if k is None else whole("k", k, 1, MOST_K)
        return asking_of(owner).evaluate(data, history, k, asked)
    if history is not None or k is not None:
        raise ValueError("history and k are for a two_tower or sasrec model")
    return None


def _whole(parts: Iterable[pa.Table], search: "Search") -> pa.Table:
    table = pa.concat_tables(parts)
    search.tell_strangers()
    recall = search.index_recall
    return table if recall is None else table.replace_schema_metadata({"index_recall": str(recall)})
