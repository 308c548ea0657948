"""Scores and metrics, as HugeCTR has them."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .._base.face import inner
from .._base.messages import Notes
from .._data.reading.dataset import Dataset
from .._model.model import Model
from ._settings import Solver
from ._sources import Source

HIT = 0.8


class Scorer:
    """`norms` name the batch norms of the model's Dice layers, and the outputs that they read."""

    def __init__(self, model: Model, solver: Solver, norms: Sequence[str]) -> None:
        self._model, self._solver, self._norms = model, solver, norms
        self._said = Notes()  # since a run evaluates many times

    def _rows(self, source: Source, batches: int | None, world_size: int | None = 1) -> Dataset:
        size = self._solver.batchsize_eval
        most = None if batches is None else batches * size
        return source.dataset(self._model.schema, size, most, world_size=world_size)

    @contextlib.contextmanager
    def _by_first_batch(self, source: Source) -> Iterator[None]:
        """HugeCTR's Dice keeps no statistics, so its files have none. It takes those of a batch."""
        if not self._norms:
            yield
            return
        core, first = inner(self._model).core, self._rows(source, 1)
        places, trained = core.weight_layout()[0], core.read_network()
        changed = trained.copy()
        try:
            for name in self._norms:
                if not len(x := self._model.predict(first, output=name).astype(np.float64)):
                    break
                for part, values in (("mean", x.mean(0)), ("variance", x.var(0))):
                    changed[places[f"{name}.{part}"][0] :][: len(values)] = values
                core.write_network(changed)
            yield
        finally:
            core.write_network(trained)

    def scores(self, source: Source) -> NDArray[np.float32]:
        with self._by_first_batch(source):
            return self._model.predict(self._rows(source, None))

    def metrics(self, source: Source) -> list[tuple[str, float]]:
        """Of several labels, the loss is the weighted sum, and the others are means."""
        wanted = [each.name for each in self._solver.metrics_spec]
        with self._said.covering(), self._by_first_batch(source):
            scores = self._model.evaluate(self._rows(source, self._solver.max_eval_batches, None))
            hits = self._hit_rate(source) if "HitRate" in wanted else math.nan
        by_label = scores.get("labels") or {self._model.schema.labels[0]: scores}
        labels = inner(self._model.schema).labels
        loss = sum(each["loss_weight"] * by_label[each["name"]]["logloss"] for each in labels)
        found = {"AUC": scores["auc"], "AverageLoss": loss, "HitRate": hits}
        return [(name, found[name]) for name in wanted]

    def _hit_rate(self, source: Source) -> float:
        """The share of label 1 among the scores above `HIT`."""
        rows = self._rows(source, self._solver.max_eval_batches)
        labels = np.concatenate([each.labels for each in rows.batches(schema=self._model.schema)])
        chosen = labels[self._model.predict(rows).reshape(labels.shape) > HIT]
        return float(np.mean(chosen == 1)) if len(chosen) else math.nan
