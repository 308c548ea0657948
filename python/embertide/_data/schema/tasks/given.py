"""The label of a model whose last layer is its loss. No column holds it."""

from collections.abc import Iterable

from ...._base.messages import Notes
from ....features import Label
from ..sample import ColumnSample
from .task import Operator, Task


class Given(Task):
    def settle(
        self, given: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
    ) -> None:
        raise ValueError("this label comes from the order of events, and not from a column")

    def onnx(self, op: Operator, x: str) -> str:
        return x
