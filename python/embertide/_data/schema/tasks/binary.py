"""A label from 0 to 1, learned by binary cross-entropy."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ...._base.messages import Notes, listed
from ...._core import class_of_text
from ....features import Label
from ..sample import ColumnSample
from .task import Operator, Task

_YES = {"yes", "y", "t", "true", "on", "pos", "positive", "click", "clicked", "1"}
_NO = {"no", "n", "f", "false", "off", "neg", "negative", "0"}


class Binary(Task):
    has_negatives = True

    def settle(
        self, given: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
    ) -> None:
        label = self.label
        if given.threshold is not None:
            label.update(threshold=given.threshold, reason=f"at least {given.threshold:g}")
            return
        numbers = column.row_numbers()
        usable = (np.abs(numbers) <= 1).sum()
        if given.positive is not None:
            label.update(positive=str(given.positive), reason=f"1 for {given.positive!r}")
            if not (column.labels(label) == 1).any():
                note(f"label {given.column!r} is never {given.positive!r} in the sample")
        elif np.isinf(numbers).sum() > usable / 10 + (usable > 0):
            if classes := _classes(column):
                label.update(_two_classes(given.column, classes, rest))
                note(f"label {given.column!r} is {label['reason']}")
        # Other values are left for reading to report, with their rows.
        elif np.isin(numbers, (-1, 1)).mean() > 0.5 and not ((numbers >= 0) & (numbers < 1)).any():
            label["minus_one"] = True

    def onnx(self, op: Operator, x: str) -> str:
        return op("Sigmoid", x)

    def advice(self, value: float) -> str:
        flags = [flag for flag in ("threshold", "positive") if flag in self.label]
        return f"check --{flags[0]}" if flags else super().advice(value)


def _classes(column: ColumnSample) -> Counter[str]:
    found: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for text, count in Counter(column.texts()).most_common():
        found[spelling.setdefault(class_of_text(text), text)] += count
    return found


def _two_classes(name: str, counts: Counter[str], rest: Iterable[ColumnSample]) -> dict[str, str]:
    for chunk in rest if len(counts) == 1 else ():
        first = class_of_text(next(iter(counts)))
        if other := next((text for text in _classes(chunk) if class_of_text(text) != first), None):
            counts[other] = 0
            break
    common = sorted(counts, key=lambda text: (-counts[text], text))
    if len(common) == 1:
        raise ValueError(
            f"label {name!r} is {common[0][:40]!r} in every row, so nothing tells rows apart; "
            "check --label, or give --positive if later data will have other values"
        )
    # A few other values are mistakes, which reading will report with their rows.
    if sum(counts[text] for text in common[2:]) > counts[common[1]] / 10:
        raise ValueError(
            f"column {name!r}: a label must be a number from 0 to 1, or one of two texts, but it "
            f"holds {listed(common, 6)}; name the positive one with --positive, "
            "or give --task multiclass"
        )
    negative, positive = sorted(common[:2], key=_leaning)
    reason = f"1 for {positive!r} and 0 for {negative!r}"
    return {"positive": positive, "negative": negative, "reason": reason}


def _leaning(text: str) -> int:
    """Without any, the rarer class is the positive one."""
    word = class_of_text(text)
    negated = word in _NO or word.startswith(("<", "-", "no ", "not ", "no_", "not_", "non"))
    return -1 if negated else word in _YES or word.startswith(">") or word.endswith("+")
