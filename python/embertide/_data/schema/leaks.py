"""Finds columns that give a label away, such as one that is filled in only after a click."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .counts import Floats, ranks
from .sample import ColumnSample
from .tally import groups_of

LEAST_ROWS = 20  # of each class
MOST_ROWS = 2000  # of each class, for judging how well a column tells them apart


class Target:
    """One label's values in the sample."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        known = np.flatnonzero(np.isfinite(values))
        self._binary = bool(np.isin(values[known], (0, 1)).all())
        groups = [known[values[known] == each] for each in (0, 1)] if self._binary else [known]
        self._usable = min(map(len, groups)) >= LEAST_ROWS and np.ptp(values[known]) > 0
        self._known = known
        self._classes = {label: values == label for label in (1, 0)}
        self._sizes = {label: np.count_nonzero(own) for label, own in self._classes.items()}
        self._rows = np.concatenate([each[:: len(each) // MOST_ROWS + 1] for each in groups])

    def given_away_by(self, column: ColumnSample, split: str | None, ids: bool) -> str | None:
        """How the column gives the label away, if it does."""
        if not self._usable:
            return None
        values: NDArray[np.float64] | NDArray[np.uint64]
        values, lengths = column.keys(split) if ids else column.numbers(split)
        if len(values) == 0:
            return None
        single, cells = lengths.max() == 1, values
        if not single or len(values) < len(lengths):
            cells = values.take(np.cumsum(lengths) - lengths, mode="clip")
        filled = (lengths > 0) & (cells == cells)
        for what, rows in self._marked(cells if single else None, filled) if self._binary else ():
            if (label := self._only_label(rows)) is not None:
                return f"it is {what} only where the label is {label}"
        if single and self._predicts(cells[self._rows], filled[self._rows], ids):
            return "it predicts the label almost perfectly by itself"
        return None

    def _marked(
        self, cells: np.ndarray | None, filled: NDArray[np.bool_]
    ) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        yield "filled", filled
        yield "empty", ~filled
        if cells is not None:
            groups, firsts = groups_of(some := cells[self._known[::8]])
            if (counts := np.bincount(groups)).max() > len(some) / 3:
                usual = some[firsts[counts.argmax()]]
                yield "other than its usual value", filled & (cells != usual)

    def _only_label(self, marked: NDArray[np.bool_]) -> int | None:
        """The label of nearly all marked rows, if they are too many for that to be chance."""
        counts = {label: np.count_nonzero(marked & own) for label, own in self._classes.items()}
        chosen = sum(counts.values())
        for label, hits in counts.items() if chosen >= LEAST_ROWS else ():
            total = self._sizes[label]
            rate = total / len(self._known)
            pure = chosen - hits <= 0.01 * (1 - rate) * chosen
            # Rows that are sure to have the usual label are common, and seldom a leak.
            wide = hits >= total * (0.05 if rate < 0.4 else 0.5 if rate < 0.6 else 0.95)
            if pure and wide and rate**hits < 1e-9:
                return label
        return None

    def _predicts(self, cells: np.ndarray, filled: NDArray[np.bool_], ids: bool) -> bool:
        labels = self._values[self._rows]
        if ids:
            # Each row is scored by the other rows with its id.
            groups = np.where(filled, groups_of(cells)[0] + 1, 0)
            others = np.bincount(groups)[groups] - 1
            sums = np.bincount(groups, labels)[groups] - labels
            scores = np.where(others > 0, sums / others.clip(1), labels.mean())
            return bool(((scores - labels) ** 2).mean() < 0.02 * labels.var())
        order = ranks(np.where(filled, cells, -np.inf))
        if not self._binary:
            return bool(order.var() > 0 and abs(np.corrcoef(order, ranks(labels))[0, 1]) > 0.999)
        auc = (order[labels == 1].mean() - order[labels == 0].mean()) / len(labels) + 0.5
        return bool(abs(auc - 0.5) > 0.495)
