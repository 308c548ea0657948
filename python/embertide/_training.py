"""Drives the engine's training loop: epochs, progress and evaluation."""

import json
import time
from typing import Any

from . import _core
from ._data.background import POLL_SECONDS, running
from ._data.dataset import Dataset
from ._data.schema import Schema
from ._progress import Progress, say
from ._scoring import Scoring

NO_LIMIT = 2**63 - 1


class Training:
    def __init__(
        self, model: _core.Model, schema: Schema, data: Dataset, max_steps: int, verbose: bool
    ) -> None:
        self._model = model
        self._trainer = _core.Trainer(model)
        self._source, self._epoch_rows = data._open(schema, labelled=True)
        self._order = data._order(schema)
        self._max_steps = max_steps
        self._verbose = verbose
        self._seconds = 0.0

    def run(self, epochs: int, holdout: Scoring | None) -> dict[str, Any]:
        history = []
        for number in range(1, epochs + 1):
            title = f"epoch {number}/{epochs}"
            result = self._epoch(title)
            summary = f"{title}: {result['rows']:,} rows, loss {result['loss']:.4f}"
            if holdout:
                scores = holdout.evaluate()
                result |= {"auc": scores["auc"], "logloss": scores["logloss"]}
                summary += f"; evaluation AUC {scores['auc']:.4f}, log loss {scores['logloss']:.4f}"
            if self._verbose:
                say(summary)
            history.append(result)
            if self._steps_left() == 0:
                break
        totals = self._trainer.totals()
        return history[-1] | {
            "rows": totals.rows,
            "steps": totals.steps,
            "seconds": self._seconds,
            "samples_per_second": totals.rows / self._seconds,
            "epochs": history,
        }

    def _steps_left(self) -> int:
        return self._max_steps - self._trainer.totals().steps

    def _epoch(self, title: str) -> dict[str, Any]:
        epoch = json.loads(self._model.progress()).get("epochs", 0)
        self._model.set_progress(json.dumps({"epochs": epoch + 1, "order": self._order}))
        order = _core.ReadOrder(**self._order, epoch=epoch)
        total = min(self._epoch_rows, self._steps_left() * self._order["batch_size"])
        start = now = self._trainer.totals()
        started = time.perf_counter()
        with (
            running(_core.Feed(self._model, self._source, order, True)) as feed,
            Progress(title, total, self._verbose) as progress,
        ):
            while not feed.finished and self._steps_left() > 0:
                self._trainer.run(feed, self._steps_left(), POLL_SECONDS)
                now = self._trainer.totals()
                rows = now.rows - start.rows
                progress.update(rows, (now.loss - start.loss) / max(rows, 1))
            self._seconds += time.perf_counter() - started
        self._epoch_rows = now.rows - start.rows
        if self._epoch_rows == 0:
            raise ValueError("the training data has no rows, or fewer than one batch to keep")
        return {"rows": self._epoch_rows, "loss": (now.loss - start.loss) / self._epoch_rows}
