"""The curves of a report, as points."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._model.fit.job import Job
from ..._model.record import record_of

Points: TypeAlias = NDArray[np.float64]  # a row of x and y for each

BINS = 20
LEAST_ROWS_A_BIN = 100
MOST_POINTS = 400
MOST_CLASSES = 6


class Scored(NamedTuple):
    """A label, and for each row its scores, its truth and its weight."""

    label: dict[str, Any]
    scores: NDArray[np.float32]
    truth: NDArray[np.float32]
    weights: NDArray[np.float32]


def _by_score(scores: NDArray[Any], *values: NDArray[Any]) -> list[NDArray[np.float64]]:
    """Sums over the rows of each distinct score, in rising order."""
    places = np.unique(scores, return_inverse=True)[1]
    return [np.bincount(places, each).astype(np.float64) for each in values]


def roc(scores: NDArray[Any], truth: NDArray[Any], weights: NDArray[Any]) -> tuple[Points, float]:
    """With its area. It has no points unless there are both classes."""
    sums = np.array(_by_score(scores, weights * (1.0 - truth), weights * truth))
    if not sums.any(axis=1).all():
        return np.empty((0, 2)), np.nan
    points = np.vstack([[0, 0], np.cumsum(sums.T[::-1], axis=0) / sums.sum(axis=1)])
    area = np.diff(points[:, 0]) @ (points[1:, 1] + points[:-1, 1]) / 2
    steps = np.floor(points.sum(axis=1) * MOST_POINTS / 2)
    turns = np.diff(steps) > 0
    return points[np.append(True, turns) | np.append(turns, True)], float(area)


def rocs(scored: Scored) -> dict[str, tuple[Points, float]]:
    """A binary label's, or that of each of the commonest classes against the others."""
    label, scores, truth, weights = scored
    if label["task"] == "binary":
        found = {label["name"]: roc(scores[:, 0], truth, weights)}
    elif label["task"] == "multiclass":
        sizes = np.bincount(truth.astype(np.intp), weights)
        found = {
            label["classes"][each]: roc(scores[:, each], truth == each, weights)
            for each in np.argsort(-sizes, kind="stable")[:MOST_CLASSES]
        }
    else:
        found = {}
    return {name: each for name, each in found.items() if len(each[0])}


def calibration(scored: Scored) -> Points:
    """The mean score and the mean label, in bins of about equal weight.

    Of several classes, they are the likeliest one's probability and whether that was right.
    """
    label, all_scores, truth, weights = scored
    scores = all_scores.max(axis=1).astype(np.float64)
    observed = all_scores.argmax(axis=1) == truth if "classes" in label else truth
    sums = _by_score(scores, weights, weights * scores, weights * observed.astype(np.float64))
    count = min(max(len(scores) // LEAST_ROWS_A_BIN, 2), BINS)
    bins = (np.cumsum(sums[0]) - sums[0] / 2) * count // sums[0].sum()
    weight, *totals = _by_score(bins, *sums)
    means: Points = np.transpose(totals)[weight > 0] / weight[weight > 0, None]
    return means


def learning(model: _core.Model | _core.Predictor, progress: dict[str, Any]) -> dict[str, Points]:
    """By step: the last run's `loss`, and each metric of its evaluations."""
    record, job = record_of(model), progress.get("job", {})
    records = [{"step": step, "loss": loss / rows} for step, rows, loss in record.get("losses", ())]
    records += record.get("evaluations", ())
    if not record:  # an earlier release kept only each epoch's result
        done, epochs = 0, job.get("epochs", [])
        for epoch in [*epochs, Job.of(job).epoch_result()] if job.get("epoch_rows") else epochs:
            done += epoch["rows"]
            records.append(epoch | {"step": job["steps"] * done / job["rows"]})
    curves: dict[str, list[tuple[float, float]]] = {}
    for each in records:
        for name, value in each.items():
            if isinstance(value, float) and name != "step":
                curves.setdefault(name, []).append((each["step"], value))
    return {name: np.array(points, np.float64) for name, points in curves.items()}
