"""`/recommend`."""

from typing import Any

import msgspec
import numpy as np

from ..._model.retrieval.face import asking_of
from ..predictor import Predictor
from .documents import read_request
from .service import Served, Service

_OUTPUT = "recommend"


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    """`Predictor.recommend` would take text in place of a list for a file's path."""

    user: int | float | str | None = None
    history: list[int | float | str] | None = None
    k: int = 10
    allowed: list[int | float | str] | None = None
    ids_as_text: bool = False


def recommend(service: Service, served: Served, body: bytes) -> bytes:
    asked, predictor = read_request(body, _Request), served.predictor
    if not served.signature.recommends:
        raise ValueError("this model scores rows, so ask /predict")
    service.limits.check_rows(len(asked.history or ()))
    # With neither a user nor a history, the predictor would serve every user.
    history = [] if asked.user is None and asked.history is None else asked.history
    found = predictor.recommend(k=asked.k, user=asked.user, history=history, allowed=asked.allowed)
    scores = np.asarray(found["score"], np.float32)
    service.metrics.note_scores((_OUTPUT,), {_OUTPUT}, scores)
    if asked.user is not None:
        service.metrics.note_ids(["user"], [(1, min(_known(predictor, asked.user, None), 1))])
    if history:
        service.metrics.note_ids(["history"], [(len(history), _known(predictor, None, history))])
    items = [
        item.decode(errors="backslashreplace") if isinstance(item, bytes) else item
        for item in found["item"].to_pylist()
    ]
    items = list(map(str, items)) if asked.ids_as_text else items
    answer = {"items": items, "scores": scores.tolist(), "revision": served.revision}
    return msgspec.json.encode(answer)


def _known(predictor: Predictor, user: Any, history: Any) -> int:
    """The items that the model has of a user, or knows in a history."""
    [users] = asking_of(predictor).users(None, user, history)
    return len(users.lists.items)
