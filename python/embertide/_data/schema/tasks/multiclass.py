"""A label that is one of several classes, learned by softmax cross-entropy."""

from collections.abc import Iterable

import numpy as np

from ...._base.messages import Notes
from ....features import Label
from ..sample import ColumnSample
from .task import Operator, Task

MAX_CLASSES = 10_000


class Multiclass(Task):
    ordered = False

    def settle(
        self, given: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
    ) -> None:
        names = list(given.classes or _all_classes(given.column, column))
        self.label.update(classes=names, reason=f"one of {len(names)} classes")

    def onnx(self, op: Operator, x: str) -> str:
        return op("Softmax", x)

    def shown(self, value: float) -> str:
        return repr(self.label["classes"][int(value)])


def _all_classes(name: str, column: ColumnSample) -> list[str]:
    numbers = column.row_numbers()
    if np.isinf(numbers).any():
        found = sorted(set(column.texts()))
    else:
        found = [f"{each:.17g}" for each in np.unique(numbers[~np.isnan(numbers)])]
    if not 1 < len(found) <= MAX_CLASSES:
        raise ValueError(
            f"label {name!r} has {len(found)} values in the sample, not 2 to {MAX_CLASSES}"
            + "; if the data is sorted by it, shuffle its rows" * (len(found) == 1)
        )
    return found
