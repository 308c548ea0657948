"""A label that is any number, learned by its squared error."""

import itertools
from collections.abc import Iterable

import numpy as np

from ...._base.messages import Notes
from ....features import Label
from ..sample import ColumnSample
from .task import Operator, Task

MAX_SEARCHED_ROWS = 10_000_000
MAX_DEVIATION = 1e18  # whose square, and its inverse, still fit 32 bits


class Regression(Task):
    def settle(
        self, given: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
    ) -> None:
        mean, found = _moments(column, rest)
        std = float(np.float32(np.clip(found, 1 / MAX_DEVIATION, MAX_DEVIATION)))
        if not 1 / MAX_DEVIATION <= found <= MAX_DEVIATION:
            note(
                f"label {given.column!r} has a deviation of {found:.3g}, whose square does not fit "
                "the 32 bits of a loss; give it in other units"
            )
        if np.spacing(np.float32(abs(mean))) > std / 4:
            note(
                f"label {given.column!r} varies by only {std:.3g} around {mean:.7g}, and labels "
                "and scores keep only 7 digits; subtract an offset"
            )
        self.label["loss_weight"] /= std**2
        self.label.update(mean=mean, std=std, log=False, reason="a number")

    def onnx(self, op: Operator, x: str) -> str:
        return op("Identity", x)

    def advice(self, value: float) -> str:
        rounded = ", or subtract an offset, since labels keep only 7 digits"
        return super().advice(value) + rounded * bool(abs(value) >= 2**24)


def _moments(column: ColumnSample, rest: Iterable[ColumnSample]) -> tuple[float, float]:
    """Of the labels in 32 bits, as the engine has them. The deviation is never 0."""
    rows, mean, std = 0, 0.0, 0.0
    for chunk in itertools.chain([column], rest):
        numbers = chunk.row_numbers()
        values = numbers[np.abs(numbers) <= np.finfo(np.float32).max]
        values = values.astype(np.float32).astype(np.float64)
        if len(values):
            # All the rows before these were equal to `mean`.
            weights = np.append(np.ones(len(values)), rows)
            origin = mean if rows else values[0]
            offsets = np.append(values - origin, 0)
            shift = np.average(offsets, weights=weights)
            mean, std = origin + shift, np.average((offsets - shift) ** 2, weights=weights) ** 0.5
            rows += len(values)
        if std > 0 or rows > MAX_SEARCHED_ROWS:
            break
    return float(np.float32(mean)), float(std or abs(mean) or 1)
