"""What both protocols share: the revision in use, the token, the limits and the counts."""

import hmac
import os
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ... import _core
from ..._base.arguments import PathLike, absolute
from ..._base.face import inner
from ..._base.messages import Notes
from ..._base.progress import say
from ..._model.retrieval.face import asking_of
from ..predictor import Predictor
from ..published import NothingPublished, Published, Revision
from ..revisions import PIN, entries
from .limits import (
    BODIES_HELD,
    MOST_CONTAINERS,
    MOST_VALUES,
    Limits,
    Refusal,
    check_columns,
    check_values,
)
from .metrics import Metrics, Scores
from .signature import Signature
from .workers import Workers

WATCH_SECONDS = 0.1
FOLDER_SECONDS = 10  # for a trainer that was started at the same time to make the folder
JUDGED_IDS = 1000  # of one column, before a warning that they are unknown

_TEXT_BYTES = 8  # that are taken for a value, since text may be split


@dataclass(frozen=True)
class Served:
    """A request reads it once, and so meets one revision."""

    predictor: Predictor
    revision: str
    time: float
    signature: Signature
    scorer: _core.JsonScorer | None


class Service:
    def __init__(
        self, folder: PathLike, name: str, token: bytes | None, limits: Limits, threads: int
    ) -> None:
        self.folder, self.name, self.limits = absolute(folder), name, limits
        self._token, self._threads = token, threads
        self.workers, self.metrics = Workers(threads, limits.queue), Metrics(self._state)
        self.draining = False
        self._held_bytes = 0
        self._published: Published | None = None
        self._served: Served | None = None
        self._unjudged: Any = 0  # the counts of ids
        self._counting, self._note = threading.Lock(), Notes()
        deadline = time.monotonic() + FOLDER_SECONDS
        while not os.path.exists(self.folder):
            self._note(f"{folder} does not exist; waiting {FOLDER_SECONDS} seconds for it")
            if time.monotonic() > deadline:
                raise FileNotFoundError(f"{folder} does not exist")
            time.sleep(WATCH_SECONDS)
        try:
            self._refresh()
        except NothingPublished:
            _check_unused(self.folder)
            self._note(f"{folder} holds no export yet; the server is not ready until it does")

    @property
    def has_token(self) -> bool:
        return self._token is not None

    @property
    def ready(self) -> bool:
        return self._served is not None and not self.draining

    def revision_name(self) -> str | None:
        return self._served.revision if self._served else None

    def authorise(self, header: bytes) -> None:
        if self._token is not None:
            scheme, _, token = header.partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                raise Refusal(401, "send the server's token, as `Authorization: Bearer TOKEN`")

    def served(self, name: str | None = None, version: str | None = None) -> Served:
        if name not in (None, self.name):
            raise Refusal(404, f"there is no model {name!r}; the one here is {self.name!r}")
        if (served := self._served) is None:
            raise Refusal(503, "no model has been published yet")
        number, dash, _ = served.revision.partition("-")
        if version and version not in (served.revision, number if dash else "1"):
            raise Refusal(404, f"version {version!r} is not served; {served.revision!r} is")
        return served

    def hold(self, size: int) -> None:
        """Counts the bytes of requests that are not yet answered. A negative size lets them go."""
        if size > 0 and self._held_bytes + size > (most := BODIES_HELD * self.limits.body):
            raise Refusal(503, f"the queue is at its limit of {most:,} bytes")
        self._held_bytes += size

    def score(
        self,
        served: Served,
        rows: int,
        columns: Mapping[str, Any],
        shared: Mapping[str, Any],
        output: str | None = None,
    ) -> Scores:
        if served.signature.recommends:
            raise ValueError("this model recommends items, so ask /recommend")
        self.limits.check_rows(rows)
        check_columns(len(columns) + len(shared))
        check_values(rows * sum(map(_size, shared.values())))
        scores = served.predictor.predict(columns if rows else [], shared, output=output)
        if len(scores) != rows:
            if len(scores) != 1:
                raise ValueError("the request's columns differ in length")
            scores = np.repeat(scores, rows, axis=0)  # all that the model reads is shared
        if output is None:
            self.metrics.note_scores(served.signature.outputs, served.signature.unbounded, scores)
        return scores

    def watch(self, stop: threading.Event) -> None:
        """For a thread of its own."""
        while not stop.wait(WATCH_SECONDS):
            try:
                self._refresh()
                self.count_ids()
            except NothingPublished:
                pass
            except Exception as error:  # to serve a stale model in silence would be worse
                self._note(f"cannot take a revision from {self.folder}: {error}")

    def count_ids(self) -> None:
        with self._counting:
            if not self._served or self._served.signature.recommends:
                return
            signature, known = self._served.signature, inner(self._served.predictor).take_watched()
            if any(ids for ids, _ in known):
                self.metrics.note_ids(signature.field_columns, known)
                self._unjudged = self._unjudged + np.array(known)
                if self._unjudged.max() >= JUDGED_IDS:
                    signature.unknown.check(self._unjudged.tolist(), each_column=False)
                    self._unjudged = 0

    def _refresh(self) -> None:
        if self._published is None:
            self._published = Published(self.folder, threads=self._threads)
        self._published.refresh()
        new, old = self._published.current, self._served
        if old and old.predictor is new.predictor:
            return
        if inner(new.predictor.schema).of_events:
            _find_item_vectors(new.predictor)
        if old and old.predictor.schema is new.predictor.schema:  # which only a delta keeps
            self._served = self._prepared(new, old.signature)
            return
        served = self._prepared(new, Signature(new.predictor))
        inner(new.predictor).take_watched()  # which starts the counting
        self.count_ids()
        with self._counting:
            self._served, self._unjudged = served, 0
        say(f"serving revision {new.name}")

    def _prepared(self, revision: Revision, signature: Signature) -> Served:
        scorer = None
        if not signature.recommends:
            outputs = {"outputs": signature.outputs} if len(signature.outputs) > 1 else {}
            ending = b"," + msgspec.json.encode({"revision": revision.name} | outputs)[1:]
            limits = self.limits.rows, MOST_VALUES, MOST_CONTAINERS
            scorer = _core.JsonScorer(
                inner(revision.predictor), [*signature.lists], *limits, ending
            )
        return Served(revision.predictor, revision.name, revision.time, signature, scorer)

    def _state(self) -> Iterator[Metric]:
        self.count_ids()
        yield GaugeMetricFamily("embertide_queue", "Requests that wait.", self.workers.waiting)
        refusals = self._published.refusals if self._published else 0
        yield CounterMetricFamily("embertide_refused_revisions", "Damaged or stray.", refusals)
        if served := self._served:
            name = GaugeMetricFamily("embertide_revision_info", "In use.", labels=["revision"])
            name.add_metric([served.revision], 1)
            yield name
            age = time.time() - served.time
            yield GaugeMetricFamily("embertide_revision_age_seconds", "Since its publication.", age)


def _find_item_vectors(predictor: Predictor) -> None:
    """They are kept, so that no request has to wait for them."""
    asking = asking_of(predictor)
    list(asking.search(1, None, False).similar(asking.items(None, "items")[:1]))


def _size(value: Any) -> int:
    if type(value) in (int, float):
        return 1
    if isinstance(value, list | dict):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return len(value) // _TEXT_BYTES + 1 if isinstance(value, str | bytes) else 1


def _check_unused(folder: str) -> None:
    """Nothing will be published in a folder of other files, so its name is a mistake."""
    expected = {PIN, *(os.path.basename(each.path) for each in entries(folder))}
    for name in sorted(set(os.listdir(folder)) - expected):
        if not name.startswith(".") and name != "lost+found":
            raise ValueError(f"{folder} holds no export, but other files such as {name!r}")
