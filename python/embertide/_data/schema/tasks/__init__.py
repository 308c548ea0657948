"""A label's task, which settles its loss. Each is defined in one file."""

from collections.abc import Iterable
from typing import Any

from ...._base.messages import Notes
from ....features import Label
from ..sample import ColumnSample
from .binary import Binary
from .given import Given
from .multiclass import Multiclass
from .regression import Regression
from .task import Task

TASKS: dict[str, type[Task]] = {
    "binary": Binary,
    "regression": Regression,
    "multiclass": Multiclass,
    "given": Given,
}


def task_of(label: dict[str, Any]) -> Task:
    return TASKS[label.get("loss") or label.get("task", "binary")](label)


def settle_label(
    given: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
) -> dict[str, Any]:
    """The label's entry in the schema."""
    label: dict[str, Any] = {"name": given.column, "column": given.column, "reason": "as given"}
    label |= {"task": given.task, "loss_weight": float(given.loss_weight)}
    task_of(label).settle(given, column, rest, note)
    return label
