"""What `/metrics` shows."""

import collections
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import prometheus_client as prometheus
from numpy.typing import NDArray
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from ..._model.unknown_ids import Known

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
HALF_LIFE = 60.0  # seconds, of the ids behind a share
MOST_OUTPUTS = 16  # that have a histogram

_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)
_PROBABILITIES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(i / 10 for i in range(1, 10)), 0.99, 1)
_SIZES = tuple(float(f"{digit}e{power}") for power in range(-2, 6) for digit in (1, 2, 5))
_NUMBERS = (*(-each for each in reversed(_SIZES)), 0, *_SIZES)

Scores = NDArray[np.float32]


class _Spread:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds, self.counts, self.total = bounds, np.zeros(len(bounds) + 1, np.int64), 0.0

    def add(self, scores: Scores) -> None:
        self.counts += np.bincount(np.searchsorted(self.bounds, scores), minlength=len(self.counts))
        self.total += float(scores.sum(dtype=np.float64))

    def buckets(self) -> list[tuple[str, float]]:
        names = [*(str(float(bound)) for bound in self.bounds), "+Inf"]
        return list(zip(names, self.counts.cumsum().tolist(), strict=True))


class Metrics(Collector):
    """Any thread may note scores and ids. The rest is for the event loop.

    `state` gives the families that the service reads off itself.
    """

    def __init__(self, state: Callable[[], Iterator[Metric]]) -> None:
        self._state, self._registry = state, prometheus.CollectorRegistry()
        self._registry.register(self)
        prometheus.ProcessCollector(registry=self._registry)
        self._requests: collections.Counter[tuple[str, str, int]] = collections.Counter()
        self._seconds = prometheus.Histogram(
            "embertide_request_seconds",
            "From a request's arrival to its answer.",
            ["protocol", "route"],
            buckets=_SECONDS,
            registry=self._registry,
        )
        self._observers: dict[tuple[str, str], Callable[[float], None]] = {}
        self._scores: collections.deque[tuple[tuple[str, ...], set[str], Scores]]
        self._scores, self._rows = collections.deque(), 0
        self._spreads: dict[str, _Spread] = {}
        self._ids: dict[str, NDArray[np.float64]] = {}  # all and unknown; ever, and of late
        self._ids_noted, self._ids_lock = time.monotonic(), threading.Lock()

    def note_request(self, protocol: str, route: str, status: int, seconds: float) -> None:
        self._requests[protocol, route, status] += 1
        if (observe := self._observers.get((protocol, route))) is None:
            observe = self._seconds.labels(protocol, route).observe
            self._observers[protocol, route] = observe
        observe(seconds)

    def note_scores(self, outputs: tuple[str, ...], unbounded: set[str], scores: Scores) -> None:
        self._scores.append((outputs, unbounded, scores))

    def note_ids(self, columns: Sequence[str], known: Known) -> None:
        with self._ids_lock:
            before, self._ids_noted = self._ids_noted, time.monotonic()
            for counts in self._ids.values():
                # No pause makes them vanish, so a column that gets no ids keeps its share.
                counts[1] *= 0.5 ** min((self._ids_noted - before) / HALF_LIFE, 10)
                counts[1] /= min(counts[1, 0], 1) or 1
            for column, (ids, found) in zip(columns, known, strict=True):
                self._ids.setdefault(column, np.zeros((2, 2)))[:] += ids, ids - found

    def sort_scores(self) -> None:
        """Many requests' at once, which costs next to nothing for each."""
        groups: dict[tuple[str, ...], tuple[set[str], list[Scores]]] = {}
        for _ in range(len(self._scores)):
            outputs, unbounded, scores = self._scores.popleft()
            groups.setdefault(outputs, (unbounded, []))[1].append(scores.ravel())
        for outputs, (unbounded, parts) in groups.items():
            table = np.concatenate(parts).reshape(-1, len(outputs))
            self._rows += len(table)
            for name, column in zip(outputs[:MOST_OUTPUTS], table.T, strict=False):
                if name not in self._spreads:
                    self._spreads[name] = _Spread(_NUMBERS if name in unbounded else _PROBABILITIES)
                self._spreads[name].add(column)

    def text(self) -> bytes:
        self.sort_scores()
        return prometheus.generate_latest(self._registry)

    def totals(self) -> dict[str, Any]:
        errors = sum(count for key, count in self._requests.items() if key[2] >= 400)
        return {"requests": self._requests.total(), "errors": errors}

    def collect(self) -> Iterator[Metric]:
        yield from self._state()
        labels = ["protocol", "route", "status"]
        requests = CounterMetricFamily("embertide_requests", "Answers.", labels=labels)
        errors = CounterMetricFamily("embertide_errors", "Refusals and failures.", labels=["kind"])
        for key, count in self._requests.items():
            requests.add_metric(list(map(str, key)), count)
        for kind, hundreds in (("request", 4), ("server", 5)):
            own = [count for key, count in self._requests.items() if key[2] // 100 == hundreds]
            errors.add_metric([kind], sum(own))
        yield from (requests, errors)
        yield CounterMetricFamily("embertide_rows", "Rows scored.", self._rows)
        spread = HistogramMetricFamily("embertide_score", "Scores given.", labels=["output"])
        for name, each in self._spreads.items():
            spread.add_metric([name], each.buckets(), each.total)
        yield spread
        yield from self._id_families()

    def _id_families(self) -> tuple[Metric, ...]:
        ids = CounterMetricFamily("embertide_ids", "Ids looked up.", labels=["column"])
        unknown = CounterMetricFamily("embertide_unknown_ids", "With no row.", labels=["column"])
        share = GaugeMetricFamily(
            "embertide_unknown_id_share", "Mostly over the last minutes.", labels=["column"]
        )
        with self._ids_lock:
            for column, (ever, lately) in self._ids.items():
                ids.add_metric([column], ever[0])
                unknown.add_metric([column], ever[1])
                if lately[0]:
                    share.add_metric([column], lately[1] / lately[0])
        return ids, unknown, share
