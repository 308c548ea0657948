"""Evaluation and prediction. Both read every row, in order, and change nothing."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.face import inner
from .._base.markup import figure
from .._base.messages import listed, note
from .._base.progress import Progress
from .._base.results import METRICS
from .._data.carried import Carried
from .._data.reading.background import POLL_SECONDS, running
from .._data.reading.data import Data
from .._data.reading.dataset import Dataset
from .._data.schema.schema import Schema
from .._dist.group import Group, by_leader, gathered
from .column_shares import ColumnShares
from .unknown_ids import Known, UnknownIds


def described(scores: dict[str, Any]) -> str:
    names = [name for name in METRICS if name in scores]
    names = [name for name in names if name != "rmse" or "auc" not in scores]
    return ", ".join(f"{METRICS[name]} {figure(scores[name])}" for name in names)


def over_labels(by_label: dict[str, dict[str, float]]) -> dict[str, Any]:
    """Each metric's mean over the labels that have it, and with several, each one's own."""
    result: dict[str, Any] = {}
    for metric in METRICS:
        if found := [each[metric] for each in by_label.values() if metric in each]:
            result[metric] = sum(found) / len(found)
    return result | ({"labels": by_label} if len(by_label) > 1 else {})


def note_undefined(by_label: dict[str, dict[str, float]], schema: Schema) -> None:
    for name, values in by_label.items():
        if math.isnan(values.get("rmse", values.get("accuracy", 0))):
            note("the metrics are undefined, since the weight %r is 0 in every row", schema.weight)
            break
        if math.isnan(values.get("auc", 0)):
            note("the AUC is undefined, since all evaluation rows have the same %r", name)


def score_columns(schema: Schema) -> list[str]:
    labels = schema.outputs
    return ["score"] if len(labels) == 1 else [f"score_{label}" for label in labels]


def threads_of(model: _core.Model | _core.Predictor) -> int:
    return (model.tables() if isinstance(model, _core.Model) else model).threads


def take_known(scorer: _core.Scorer | _core.ExportScorer, job: Group | None) -> Known:
    known: Known = np.array(gathered(job, scorer.take_known()), np.int64).sum(0).tolist()
    return known


class Scoring:
    """Making one checks that every file has the model's columns."""

    def __init__(
        self,
        model: _core.Model | _core.Predictor,
        schema: Schema,
        dataset: Dataset,
        job: Group | None,
        *,
        labelled: bool,
        verbose: bool,
        group: str | None = None,
        columns: bool = False,
        quiet: bool = False,
    ) -> None:
        self._quiet = quiet  # whether an evaluation keeps its warnings to itself
        data = inner(dataset)
        self._shares = ColumnShares(model, job) if columns else None
        self._model, self._schema, self._verbose = model, schema, verbose
        self._job, self._unknown = job, UnknownIds(model.definition)
        self._sharing = data.group if job else None
        data.refresh()
        self._data = data = data.for_model(Carried.of(model), schema)
        if labelled and self._sharing:
            data.check_shared(schema)
        targets = evaluation_targets(schema, data) if labelled else _core.Targets.none
        read = self._shares.marked(inner(schema).settings) if self._shares else schema
        self._reading = data.open(read, targets, threads_of(model), group)

    @property
    def data(self) -> Data:
        """With the columns that the model carries."""
        return self._data

    def _start(self, share: dict[str, Any]) -> tuple[Any, contextlib.AbstractContextManager[Any]]:
        """A scorer, and the batches in the form that it takes."""
        order = _core.ReadOrder(self._data.batch_size, **share)
        if isinstance(self._model, _core.Predictor):
            return _core.ExportScorer(self._model), running(self._reading.reader(order))
        return _core.Scorer(self._model), running(self._reading.feed(self._model, order))

    def evaluate(self, between_batches: Callable[[], None] = lambda: None) -> dict[str, Any]:
        data, sharing, total = self._data, self._sharing, self._reading.rows
        share = data.evaluation_share(self._schema) if sharing else data.given_share
        scorer, batches = self._start(share)
        with batches as feed, Progress("evaluating", total, self._verbose) as progress:
            while not feed.finished:
                scorer.evaluate(feed, POLL_SECONDS)
                between_batches()
                progress.update(scorer.rows())
        data.after_pass(sharing)
        if scorer.rows() == 0:
            raise ValueError("the evaluation data has no rows")
        known = take_known(scorer, self._job)
        if self._job:
            scorer.gather_metrics()
        labels = list(enumerate(self._schema.labels))
        by_label = by_leader(self._job, lambda: {n: scorer.metrics(i).values() for i, n in labels})
        if not self._quiet:
            self._unknown.check(known)
            note_undefined(by_label, self._schema)
        result = {"rows": scorer.rows(), **over_labels(by_label), **data.skipped_counts()}
        result |= data.unmatched()
        if self._shares:
            result["columns"] = self._shares.result(scorer.census(), known)
        return result

    def predict(self, output: str | None = None) -> Iterator[NDArray[np.float32]]:
        """Each part has a row for each of the data's: its scores, or a named output's values."""
        place, dims = find_output(self._model, output)
        rows, total = 0, self._reading.rows
        scorer, batches = self._start(self._data.given_share)
        with batches as feed, Progress("predicting", total, self._verbose) as progress:
            while not feed.finished:
                scores = scorer.predict(feed, POLL_SECONDS, place).reshape(-1, *dims)
                rows += len(scores)
                progress.update(rows)
                if len(scores):
                    yield scores
        self._data.tell_matches(None)
        self._unknown.check(take_known(scorer, self._job))

    def all_scores(self, output: str | None = None) -> NDArray[np.float32]:
        none = np.empty((0, *find_output(self._model, output)[1]), np.float32)
        scores = np.concatenate([none, *self.predict(output)])
        return scores[:, 0] if output is None and scores.shape[1] == 1 else scores


def find_output(model: _core.Model | _core.Predictor, name: str | None) -> tuple[int, list[int]]:
    """An output's place in the engine, and the shape of its rows. None stands for the scores."""
    (_, dims), *named = model.outputs()
    if name is None:
        return 0, [math.prod(dims)]
    for place, (known, dims) in enumerate(named, 1):
        if known == name:
            return place, dims
    raise ValueError(
        f"the model has no output {name!r}; beside its scores it has "
        f"{listed([known for known, _ in named]) or 'none'}"
    )


def evaluation_targets(schema: Schema, data: Data) -> _core.Targets:
    if schema.weight and not any(split.has(schema.weight) for split in data.splits(schema)):
        note("the evaluation data has no column %r, so its rows count alike", schema.weight)
        return _core.Targets.labels
    return _core.Targets.weighted_labels
