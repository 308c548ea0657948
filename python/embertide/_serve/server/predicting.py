"""`/predict`. The engine answers a usual request by itself, and the others are read here."""

from typing import Any

import msgspec

from ..._data.formats.in_memory import as_columns
from .documents import read_request
from .metrics import Scores
from .service import Served, Service


class _Predict(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[dict[str, Any]] | dict[str, Any] = {}
    shared: dict[str, Any] | None = None
    output: str | None = None


async def predict(service: Service, served: Served, body: bytes) -> bytes:
    """For the event loop."""
    found = await service.workers.run(
        _read_and_answer, service, served, body, scorer=served.scorer, body=body
    )
    return found if isinstance(found, bytes) else _counted(service, served, *found)


def predict_here(service: Service, served: Served, body: bytes) -> bytes:
    """For a worker."""
    found = served.scorer.answer(body) if served.scorer else None
    return _counted(service, served, *found) if found else _read_and_answer(service, served, body)


def _counted(service: Service, served: Served, text: bytes, scores: Scores) -> bytes:
    service.metrics.note_scores(served.signature.outputs, served.signature.unbounded, scores)
    return text


def _read_and_answer(service: Service, served: Served, body: bytes) -> bytes:
    asked = read_request(body, _Predict)
    shared = asked.shared or {}
    if isinstance(asked.rows, dict):
        columns = {name: x for name, x in asked.rows.items() if isinstance(x, list)}
        singles = {name: x for name, x in asked.rows.items() if name not in columns}
        for name in singles.keys() & shared.keys():
            raise ValueError(f"the request has column {name!r} both shared and not")
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise ValueError(f"the request's columns differ in length: {sorted(lengths)}")
        rows, shared = min(lengths, default=1), singles | shared
    else:
        service.limits.check_rows(rows := len(asked.rows))
        columns = as_columns(asked.rows)
    scores = service.score(served, rows, columns, shared, asked.output)
    answer = {"scores": scores.tolist(), "revision": served.revision}
    if scores.ndim > 1 and asked.output is None:
        answer["outputs"] = served.signature.outputs
    return msgspec.json.encode(answer)
