"""Measures rows that have been scored, and how sure a difference from a baseline is.

A metric's error is about a sum over the rows, of each one's *influence*. Two models' errors on the
same rows mostly cancel, so the variance of their difference is the sum of the squared differences
of those. For the AUC that is DeLong's method.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base.results import METRICS
from ..scoring import over_labels

# Records of `truth`, `weight` and `outputs`, perhaps with `baseline`, `group` and `grouped`.
Rows: TypeAlias = NDArray[np.void]
Floats: TypeAlias = NDArray[np.float64]

Z_95 = 1.959964
_NO_GROUPS = np.empty(0, np.uint64), np.empty(0, np.bool_)


class _Tally:
    """One model's metrics of one label."""

    def __init__(self, kind: _core.Metrics, field: str, label: int, first: int) -> None:
        self.metrics, self._field, self._label = kind.blank(), field, label
        self._outputs = slice(first, first + kind.width)
        self._weight = self._positives = 0.0

    def _judged(self, rows: Rows) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        outputs, truth = rows[self._field][:, self._outputs], rows["truth"][:, self._label]
        return np.ascontiguousarray(outputs), np.ascontiguousarray(truth)

    def add(self, rows: Rows, groups: Sequence[NDArray[Any]]) -> None:
        (outputs, truth), weights = self._judged(rows), np.ascontiguousarray(rows["weight"])
        self.metrics.add_rows(outputs, truth, weights, *groups)
        self._weight += weights.sum(dtype=np.float64)
        self._positives += np.multiply(weights, truth, dtype=np.float64).sum()

    def finish(self) -> dict[str, float]:
        self.values = self.metrics.values()
        self._ranks: tuple[Floats, Floats, Floats] | None = None
        return self.values

    def influences(self, rows: Rows) -> dict[str, Floats]:
        outputs, truth = self._judged(rows)
        losses, all_scores = self.metrics.judge(outputs, truth)
        values, scores = self.values, all_scores[:, 0].astype(np.float64)
        weights = rows["weight"].astype(np.float64)
        shares, found = weights / self._weight, {}
        if "logloss" in values:
            found["logloss"] = shares * (losses - values["logloss"])
        if "accuracy" in values:
            found["accuracy"] = shares * ((all_scores.argmax(1) == truth) - values["accuracy"])
        if rmse := values.get("rmse"):
            found["rmse"] = shares * ((scores - truth) ** 2 - rmse**2) / (2 * rmse)
        if "calibration" in values:
            excess = scores - values["calibration"] * truth
            found["calibration"] = weights * excess / self._positives
        if not math.isnan(auc := values.get("auc", math.nan)):
            knots, negatives_below, positives_above = self._ranking()
            as_positive = (np.interp(scores, knots, negatives_below) - auc) / self._positives
            as_negative = np.interp(scores, knots, positives_above) - auc
            as_negative /= self._weight - self._positives
            found["auc"] = weights * (truth * as_positive + (1 - truth) * as_negative)
        return found

    def _ranking(self) -> tuple[Floats, Floats, Floats]:
        """At each score, as shares, and with half of its ties."""
        if self._ranks is None:
            knots, positives, negatives = self.metrics.points().T
            below = [(np.cumsum(each) - each / 2) / each.sum() for each in (negatives, positives)]
            self._ranks = knots.copy(), below[0], 1 - below[1]
        return self._ranks


class Yardstick:
    """`kinds` has each label's empty metrics. `compared` are those that a baseline predicts too."""

    def __init__(self, kinds: dict[str, _core.Metrics], compared: Sequence[str] = ()) -> None:
        self._kinds, self._compared = kinds, compared

    def _tallies(self, field: str, names: Iterable[str]) -> dict[str, _Tally]:
        tallies, first = {}, 0
        for place, (name, kind) in enumerate(self._kinds.items()):
            if name in names:
                tallies[name] = _Tally(kind, field, place, first)
            first += kind.width
        return tallies

    def measure(self, parts: Iterable[Rows]) -> dict[str, Any]:
        """With a baseline it goes through the parts twice."""
        own, other = (
            self._tallies("outputs", self._kinds),
            self._tallies("baseline", self._compared),
        )
        count = 0
        for rows in parts:
            count, groups = count + len(rows), _NO_GROUPS
            if "group" in (rows.dtype.names or ()):
                groups = np.ascontiguousarray(rows["group"]), np.ascontiguousarray(rows["grouped"])
            for tally in [*own.values(), *other.values()]:
                tally.add(rows, groups)
        result = {"rows": count, **over_labels({n: each.finish() for n, each in own.items()})}
        if other:
            result["baseline"] = over_labels({n: each.finish() for n, each in other.items()})
            with np.errstate(all="ignore"):
                pairs = {name: (own[name], other[name]) for name in other}
                result["difference"] = _differences(pairs, parts, count)
        return result


def _differences(
    pairs: dict[str, tuple[_Tally, _Tally]], parts: Iterable[Rows], count: int
) -> dict[str, Any]:
    """The model's metrics less the baseline's, laid out as those are."""
    gains = {n: {m: v - b.values[m] for m, v in a.values.items()} for n, (a, b) in pairs.items()}
    # By label and metric. The label None stands for the sum of them all.
    squares: defaultdict[tuple[str | None, str], float] = defaultdict(float)
    for rows in parts:
        sums: dict[str, Floats] = {}
        for name, (own, other) in pairs.items():
            mine, theirs = own.influences(rows), other.influences(rows)
            for metric in mine | theirs:
                apart = np.subtract(mine.get(metric, 0), theirs.get(metric, 0))
                squares[name, metric] += np.square(apart).sum()
                sums[metric] = sums.get(metric, 0) + apart
        for metric, apart in sums.items():
            squares[None, metric] += np.square(apart).sum()
    errors = defaultdict(float, {key: _error(each, count) for key, each in squares.items()})
    for name in (name for name in pairs if "gauc" in gains[name]):
        errors[name, "gauc"] = _grouped_error(*pairs[name], gains[name]["gauc"])
        errors[None, "gauc"] += errors[name, "gauc"]  # which is the most that it can be
    result: dict[str, Any] = {}
    for metric in METRICS:
        if found := [each[metric] for each in gains.values() if metric in each]:
            result[metric] = _interval(sum(found) / len(found), errors[None, metric] / len(found))
    if len(gains) > 1:
        result["labels"] = {
            name: {metric: _interval(gain, errors[name, metric]) for metric, gain in each.items()}
            for name, each in gains.items()
        }
    return result


def _grouped_error(own: _Tally, other: _Tally, gain: float) -> float:
    """Here the groups are what is drawn at random."""
    (weights, mine), (_, theirs) = own.metrics.groups().T, other.metrics.groups().T
    return _error(np.square(weights / weights.sum() * (mine - theirs - gain)).sum(), len(weights))


def _error(squares: float, count: int) -> float:
    return math.sqrt(squares * count / (count - 1)) if count > 1 else math.nan


def _interval(value: float, error: float) -> dict[str, float]:
    return {"value": value, "low": value - Z_95 * error, "high": value + Z_95 * error}
