"""All that Python knows of a loss. Its maths is the engine's."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

from ...._base.messages import Notes
from ...._core import label_width
from ....features import Label
from ..sample import ColumnSample

# Adds an ONNX operator, by its name and its inputs, and returns its value.
Operator: TypeAlias = Callable[..., str]


class Task(ABC):
    """That of one label, whose entry in the schema it holds."""

    ordered: ClassVar[bool] = True
    """Whether the order of the label's values means anything."""
    has_negatives: ClassVar[bool] = False
    """Whether `negative_rate` may thin the rows whose label is 0."""

    def __init__(self, label: dict[str, Any]) -> None:
        self.label = label

    @abstractmethod
    def settle(
        self, given: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
    ) -> None:
        """Completes the entry with how the column's values become labels.

        `rest` is the whole column, for a sample that shows only one value.
        """

    @abstractmethod
    def onnx(self, op: Operator, x: str) -> str:
        """From the network's values for the label to its scores."""

    @property
    def width(self) -> int:
        """How many of the network's values the loss reads."""
        return label_width(json.dumps(self.label))

    def shown(self, value: float) -> str:
        """A label as the engine holds it, for a message."""
        return f"{value:.7g}"

    def advice(self, value: float) -> str:
        """What to do if every row has this label."""
        return "check --label"
