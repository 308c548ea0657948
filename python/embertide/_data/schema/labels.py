"""Settles how a column's values become labels."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._base.messages import Notes, listed
from ..._core import class_of_text
from ...features import Label
from .sample import ColumnSample

MAX_CLASSES = 10_000
MAX_SEARCHED_ROWS = 10_000_000
MAX_DEVIATION = 1e18  # whose square, and its inverse, still fit 32 bits

_YES = {"yes", "y", "t", "true", "on", "pos", "positive", "click", "clicked", "1"}
_NO = {"no", "n", "f", "false", "off", "neg", "negative", "0"}


def settle_label(
    label: Label, column: ColumnSample, rest: Iterable[ColumnSample], note: Notes
) -> dict[str, Any]:
    """`rest` is the whole column, for a sample that shows only one value."""
    settings: dict[str, Any] = {"name": label.column, "column": label.column, "reason": "as given"}
    settings |= {"task": label.task, "loss_weight": float(label.loss_weight)}
    if label.task == "regression":
        mean, found = _moments(column, rest)
        std = float(np.float32(np.clip(found, 1 / MAX_DEVIATION, MAX_DEVIATION)))
        if not 1 / MAX_DEVIATION <= found <= MAX_DEVIATION:
            note(
                f"label {label.column!r} has a deviation of {found:.3g}, whose square does not fit "
                "the 32 bits of a loss; give it in other units"
            )
        if np.spacing(np.float32(abs(mean))) > std / 4:
            note(
                f"label {label.column!r} varies by only {std:.3g} around {mean:.7g}, and labels "
                "and scores keep only 7 digits; subtract an offset"
            )
        settings["loss_weight"] /= std**2
        return settings | {"mean": mean, "std": std, "log": False, "reason": "a number"}
    if label.task == "multiclass":
        names = list(label.classes or _all_classes(label.column, column))
        return settings | {"classes": names, "reason": f"one of {len(names)} classes"}
    if label.threshold is not None:
        return settings | {"threshold": label.threshold, "reason": f"at least {label.threshold:g}"}
    numbers = column.row_numbers()
    if label.positive is not None:
        settings |= {"positive": str(label.positive), "reason": f"1 for {label.positive!r}"}
        if not (column.labels(settings) == 1).any():
            note(f"label {label.column!r} is never {label.positive!r} in the sample")
        return settings
    usable = (np.abs(numbers) <= 1).sum()
    if np.isinf(numbers).sum() > usable / 10 + (usable > 0):
        if classes := _classes(column):
            settings |= _two_classes(label.column, classes, rest)
            note(f"label {label.column!r} is {settings['reason']}")
        return settings
    # Other values are left for reading to report, with their rows.
    if np.isin(numbers, (-1, 1)).mean() > 0.5 and not ((numbers >= 0) & (numbers < 1)).any():
        settings["minus_one"] = True
    return settings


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
