"""Evaluation and prediction. Both read every row, in order, and change nothing."""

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
        self._source, self._rows = data._open(schema, labelled)
        self._order = _core.ReadOrder(data.batch_size, 0, 0, 0, False)
        self._verbose = verbose

    def evaluate(self, between_batches: Callable[[], None] = lambda: None) -> dict[str, Any]:
        scorer, metrics = _core.Scorer(self._model), _core.Metrics()
        with (
            running(_core.Feed(self._model, self._source, self._order, True)) as feed,
            Progress("evaluating", self._rows, self._verbose) as progress,
        ):
            while not feed.finished:
                scorer.evaluate(feed, POLL_SECONDS, metrics)
                between_batches()
                progress.update(metrics.rows())
        if metrics.rows() == 0:
            raise ValueError("the evaluation data has no rows")
        auc = metrics.auc()
        if math.isnan(auc):
            note("the AUC is undefined, since all evaluation rows have the same label")
        return {"rows": metrics.rows(), "auc": auc, "logloss": metrics.logloss()}

    def predict(self) -> Iterator[NDArray[np.float32]]:
        scorer, rows = _core.Scorer(self._model), 0
        with (
            running(_core.Feed(self._model, self._source, self._order, False)) as feed,
            Progress("predicting", self._rows, self._verbose) as progress,
        ):
            while not feed.finished:
                scores = scorer.predict(feed, POLL_SECONDS)
                rows += len(scores)
                progress.update(rows)
                if len(scores):
                    yield scores
