"""Scores a sample as it is, and with one raw column shuffled at a time."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._base.face import inner
from ..._base.progress import Progress
from ..._data.reading.data import WINDOW_CELLS, Data
from ..._data.schema.schema import Schema
from ..._graph.units import loss_unit
from ..._model.analysis.subject import Subject
from ..._model.scoring import note_undefined, over_labels, take_known
from ..._model.unknown_ids import UnknownIds
from .curves import Scored
from .sample import draw

MOST_ROWS = 100_000
LEAST_ROWS = 1000
BATCH_SIZE = 2048
# A smaller sample is shuffled several times, until about this many rows have been.
STEADY_ROWS = 50_000
MOST_REPEATS = 20


def with_parts(schema: Schema) -> Schema:
    """Its crosses' parts are read too, so that a cross can be made again of shuffled ones."""
    own = inner(schema)
    parts = [part for each in own.sparse for part in each.get("crossed", ())]
    return Schema(own.settings | {"sparse": [*own.sparse, *parts]})


def default_size(schema: Schema) -> int:
    """It takes about the memory of a shuffle window."""
    cells = inner(with_parts(schema)).row_cells() + 2 * len(schema.outputs)
    return min(max(WINDOW_CELLS // cells, LEAST_ROWS), MOST_ROWS)


class Shuffling:
    """Making one reads the data, and scores the sample."""

    def __init__(self, subject: Subject, data: Data, size: int, seed: int, verbose: bool) -> None:
        self._seed, self._verbose, self._scorer = seed, verbose, subject.scorer()
        self._schema = inner(schema := with_parts(subject.schema))
        settings = self._schema.engine_json(None, None)
        self._shuffler = _core.Shuffler(settings)
        with contextlib.closing(subject.batches(data, schema, "reading", verbose)) as batches:
            self._sample, self.rows = draw(batches, settings, size, np.random.default_rng(seed))
        self.size = self._sample.rows
        # A budget has room for batches of the size that the model was opened for.
        budgeted = subject.live and subject.live.link.memory
        self._batch_size = data.batch_size if budgeted else BATCH_SIZE
        self._order = np.arange(self.size, dtype=np.uint32)
        weights = self._sample.weights()
        self._weights = weights if len(weights) else np.ones(self.size, np.float32)
        if not self._weights.any():
            raise ValueError(f"no loss can be measured: {schema.weight!r} is 0 in every row")
        self._truth = np.ascontiguousarray(self._sample.labels().T)
        self._kinds = [self._scorer.metrics(i) for i in range(len(schema.labels))]
        self._score()
        UnknownIds(subject.core.definition).check(take_known(self._scorer, subject.job))
        by_label = {n: kind.values() for n, kind in zip(schema.labels, self._kinds, strict=True)}
        note_undefined(by_label, schema)
        self.metrics = over_labels(by_label)

    def _outputs(
        self, column: str, donors: NDArray[np.uint32]
    ) -> Iterator[tuple[slice, int, NDArray[np.float32]]]:
        """For each batch and label: the rows, the label's place and its outputs."""
        cuts = np.cumsum([kind.width for kind in self._kinds])[:-1]
        for start in range(0, self.size, self._batch_size):
            rows = slice(start, start + self._batch_size)
            batch = self._shuffler.rows(self._sample, self._order[rows], donors[rows], column)
            for label, outputs in enumerate(np.hsplit(self._scorer.forward(batch), cuts)):
                yield rows, label, np.ascontiguousarray(outputs)

    def _score(self) -> None:
        self._losses = np.empty(self._truth.shape)
        self.scored = [
            Scored(label, np.empty((self.size, kind.width), np.float32), truth, self._weights)
            for label, kind, truth in zip(
                self._schema.labels, self._kinds, self._truth, strict=True
            )
        ]
        no_groups = np.empty(0, np.uint64), np.empty(0, np.bool_)
        for rows, label, outputs in self._outputs("", self._order):
            kind, truth = self._kinds[label], self._truth[label, rows]
            kind.add_rows(outputs, truth, self._weights[rows], *no_groups)
            self._losses[label, rows], self.scored[label].scores[rows] = kind.judge(outputs, truth)

    def default_repeats(self) -> int:
        return min(math.ceil(STEADY_ROWS / self.size), MOST_REPEATS)

    def importance(self, repeats: int) -> dict[str, Any]:
        """Of the loss that the model trains on, and with several labels, of each one's too."""
        schema, labels = self._schema, self._schema.labels
        read = {each["column"] for each in schema.dense + schema.sparse if "column" in each}
        columns = [*filter(read.__contains__, schema.columns), *sorted(read - set(schema.columns))]
        mix = np.array([each["loss_weight"] for each in labels]) * loss_unit(labels)
        mixes = np.vstack([mix, np.eye(len(labels))])
        shares = self._weights / self._weights.sum(dtype=np.float64)
        rises, errors = np.empty((2, len(mixes), len(columns)))
        with Progress("shuffling", len(columns) * repeats * self.size, self._verbose) as progress:
            for place, column in enumerate(columns):
                by_row = mixes @ self._rises(column, repeats, progress, place * repeats * self.size)
                rises[:, place] = by_row @ shares
                errors[:, place] = np.linalg.norm((by_row - rises[:, [place]]) * shares, axis=1)
        losses = mixes @ self._losses @ shares
        whole, *each_label = map(_ranked, [columns] * len(mixes), losses, rises, errors)
        by_label = dict(zip(schema.names("labels"), each_label, strict=True))
        return whole | ({"labels": by_label} if len(labels) > 1 else {})

    def _rises(self, column: str, repeats: int, progress: Progress, done: int) -> NDArray[Any]:
        """For each label and row. All columns get the same shuffles, to be compared fairly."""
        rises = np.zeros_like(self._losses)
        for repeat in range(repeats):
            donors = np.random.default_rng([self._seed, repeat + 1]).permutation(self._order)
            for rows, label, outputs in self._outputs(column, donors):
                losses = self._kinds[label].judge(outputs, self._truth[label, rows])[0]
                rises[label, rows] += losses - self._losses[label, rows]
            progress.update(done + (repeat + 1) * self.size)
        return rises / repeats


def _ranked(columns: list[str], loss: Any, rises: Any, errors: Any) -> dict[str, Any]:
    order = np.argsort(-rises, kind="stable")
    return {
        "loss": float(loss),
        "importance": {columns[i]: float(rises[i]) for i in order},
        "standard_error": {columns[i]: float(errors[i]) for i in order},
    }
