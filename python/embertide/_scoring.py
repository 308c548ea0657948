"""Evaluation and prediction. Both read every row, in order, and change nothing."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._data.background import POLL_SECONDS, running
from ._data.dataset import Dataset
from ._data.schema import Schema
from ._messages import note
from ._progress import Progress


class Scoring:
    """Making one checks that every file has the model's columns."""

    def __init__(
        self, model: _core.Model, schema: Schema, data: Dataset, *, labelled: bool, verbose: bool
    ) -> None:
        self._model = model
        self._data = data
        self._labels = schema.labels
        self._targets = _evaluation_targets(schema, data) if labelled else _core.Targets.none
        self._source, self._rows = data._open(schema, self._targets, model.tables().threads)
        self._order = _core.ReadOrder(data.batch_size, **data._share)
        self._verbose = verbose

    def _feed(self) -> contextlib.AbstractContextManager[_core.Feed]:
        return running(_core.Feed(self._model, self._source, self._order, self._targets))

    def evaluate(self, between_batches: Callable[[], None] = lambda: None) -> dict[str, Any]:
        scorer = _core.Scorer(self._model)
        with self._feed() as feed, Progress("evaluating", self._rows, self._verbose) as progress:
            while not feed.finished:
                scorer.evaluate(feed, POLL_SECONDS)
                between_batches()
                progress.update(scorer.metrics(0).rows())
        self._data._after_pass()
        if scorer.metrics(0).rows() == 0:
            raise ValueError("the evaluation data has no rows")
        by_label = {}
        for place, name in enumerate(self._labels):
            metrics = scorer.metrics(place)
            by_label[name] = {"auc": metrics.auc(), "logloss": metrics.logloss()}
            if math.isnan(by_label[name]["auc"]):
                note("the AUC is undefined, since all evaluation rows have the same %r", name)
        result: dict[str, Any] = {"rows": scorer.metrics(0).rows()}
        for measure in ("auc", "logloss"):
            result[measure] = sum(each[measure] for each in by_label.values()) / len(by_label)
        if len(by_label) > 1:
            result["labels"] = by_label
        return result | (self._data.skipped if self._data._skipped else {})

    def predict(self) -> Iterator[NDArray[np.float32]]:
        """Each part has a row for each of the data's, and a column for each label."""
        scorer, rows = _core.Scorer(self._model), 0
        with self._feed() as feed, Progress("predicting", self._rows, self._verbose) as progress:
            while not feed.finished:
                scores = scorer.predict(feed, POLL_SECONDS).reshape(-1, len(self._labels))
                rows += len(scores)
                progress.update(rows)
                if len(scores):
                    yield scores


def _evaluation_targets(schema: Schema, data: Dataset) -> _core.Targets:
    if schema.weight and not any(split.has(schema.weight) for split in data._splits(schema)):
        note("the evaluation data has no column %r, so its rows count alike", schema.weight)
        return _core.Targets.labels
    return _core.Targets.weighted_labels
