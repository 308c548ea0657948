"""Chooses the features of the columns that the user said nothing of."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .. import _core
from ..features import Hour, Ids, Number, Weekday
from .choices import Feature
from .counts import Floats, are_counts
from .sample import ColumnSample, Sample, is_text

# Fewer rows than this say little about whether values repeat.
ROWS_TO_BE_UNIQUE = 100
UNIQUE = "unique in each row"

_ID_NAME = re.compile(r"(?i:(^|[\W_]|user|item|^u|^i)ids?([\W_\d]|$))|[a-z](Id|ID)s?$")
_TIME_NAME = re.compile(r"time|date|epoch|(^|[\W_])(ts|at)$", re.IGNORECASE)
_LOCAL_DATE = re.compile(
    r"(\d{1,2}[./ -](\d{1,2}|[A-Za-z]{3,9})|[A-Za-z]{3,9} \d{1,2},?)[./ -]\d{2,4}( .*)?"
)
_KEYS = re.compile(r"(.*?)(ids?|keys?|indices|index)", re.IGNORECASE | re.DOTALL)


@dataclass
class Role:
    reason: str
    features: list[Feature]
    left_out: bool = False
    doubtful: bool = False  # whether the user should be told


def _left_out(reason: str) -> Role:
    return Role(reason, [], left_out=True, doubtful=True)


def find_weights(name: str, sample: Sample, free: set[str]) -> str | None:
    """The list of values that goes with a list of ids, as in libsvm or a map."""
    match = _KEYS.fullmatch(name)
    ends = ("values", "value", "vals", "weights", "weight")
    for other in (match[1] + end for end in ends) if match else ():
        if other in free:
            values, lengths = sample.columns[other].numbers()
            ids = sample.columns[name]
            listed = lengths.max() > 1 or re.fullmatch(r"(field.*\.)?ids|.*\.key", name)
            if listed and not np.isinf(values).any() and (lengths == ids.numbers()[1]).all():
                return other
    return None


def list_separator(column: ColumnSample) -> str | None:
    """What cuts the column's text into lists, if it plainly holds those."""
    cells = column.texts(2000)
    if cells and all(cell[0] == "[" and cell[-1] == "]" for cell in cells):
        return "," if any("," in cell for cell in cells) else " "
    for separator in "^|;, ":
        holding = [cell.split(separator) for cell in cells if separator in cell]
        # Other signs are common in ordinary text, so they must stand between whole numbers.
        plain = separator in "^|" or all(x.strip().isdigit() for row in holding for x in row)
        uneven = len(holding) < len(cells) or len(set(map(len, holding))) > 1
        if (
            plain
            and uneven
            and len(holding) > len(cells) / 20
            and np.isinf(column.numbers()[0]).any()
        ):
            return separator
    return None


def infer_role(name: str, sample: Sample, labels: Floats | None) -> Role:
    column = sample.columns[name]
    if re.fullmatch(r"__index_level_\d+__", name):
        return _left_out("an index of pandas")
    values, lengths = column.numbers()
    split = None
    if np.isinf(values).any() and not _with_marks(column) and (split := list_separator(column)):
        values, lengths = column.numbers(split)
    if np.isnan(values).all():
        return _left_out("empty in the sample")
    if lengths.max() > 1 or split:
        return _list_role(name, column, values, lengths, split)
    role = _time_role(name, column, values) or _single_role(name, column, labels)
    if isinstance(role.features[0], Ids) and _is_unique(column, sample):
        return _left_out(UNIQUE)
    return role


def _has_fractions(values: Floats) -> bool:
    finite = values[np.isfinite(values)]
    return bool((finite != np.floor(finite)).any())


def _list_role(
    name: str, column: ColumnSample, values: Floats, lengths: np.ndarray, split: str | None
) -> Role:
    even = len(np.unique(lengths[lengths > 0])) == 1
    floats = column.holds(pa.types.is_floating) and even and not _ID_NAME.search(name)
    if not floats and (np.isinf(values).any() or not _has_fractions(values)):
        reason = f"lists of ids, split at {split!r}" if split else "lists of ids"
        return Role(reason, [Ids(name, split=split)])
    if even:
        return Role("vectors", [Number(name, split=split)])
    return _left_out("lists of floats that differ in length")


def _time_role(name: str, column: ColumnSample, values: Floats) -> Role | None:
    present = int((~np.isnan(values)).sum())
    seconds = column.times()
    if np.isfinite(seconds).sum() < 0.98 * present:
        if not _TIME_NAME.search(name):
            return None
        seconds = column.times(counts=True)
        # From 1995 to 2050.
        if ((seconds > 8e8) & (seconds < 2.5e9)).sum() < 0.98 * present:
            return None
    if (seconds[np.isfinite(seconds)] % 86400 == 0).all():
        return Role("dates", [Weekday(name)])
    return Role("times", [Hour(name), Weekday(name)])


def _with_marks(column: ColumnSample) -> bool:
    """Whether the column would be numbers if the decimal mark were known."""
    marks = (_core.DecimalMark.point, _core.DecimalMark.comma)
    return any(not np.isinf(column.with_mark(mark).numbers()[0]).any() for mark in marks)


def _single_role(name: str, column: ColumnSample, labels: Floats | None) -> Role:
    numbers = column.row_numbers()
    finite = np.isfinite(numbers)
    values, others = numbers[finite], int(np.isinf(numbers).sum())
    # A few bad cells among fractions are mistakes, which reading will report with their rows.
    few = others <= max(len(values) / 50, len(values) > 3)
    if (others and not column.holds(is_text)) or (_has_fractions(values) and few):
        return Role("numbers", [Number(name)])
    if others and _with_marks(column):
        return Role("numbers", [Number(name)])
    ids: list[Feature] = [Ids(name)]
    if others and few and not _ID_NAME.search(name):
        odd = next(filter(_is_no_number, column.texts()), "")
        return Role(f"whole numbers, but also text such as {odd[:40]!r}", ids, doubtful=True)
    if others and all(map(_LOCAL_DATE.fullmatch, column.texts(200))):
        return Role("dates that are not in ISO 8601, read as text", ids, doubtful=True)
    if others:
        return Role("text", ids)
    if _ID_NAME.search(name):
        return Role("named as ids", ids)
    if any(re.match(r"0\d", cell) for cell in column.texts(2000)):
        return Role("codes with leading zeros", ids)
    if are_counts(values, None if labels is None else labels[finite]):
        return Role("counts", [Number(name)])
    return Role("whole numbers that do not behave like counts", ids)


def _is_no_number(text: str) -> bool:
    return _core.number_of_text(text, _core.DecimalMark.point) is None


def _is_unique(column: ColumnSample, sample: Sample) -> bool:
    """Real ids from a vast range may rarely repeat in a sample, so there any repeat counts."""
    keys = column.keys()[0]
    repeats = len(keys) - len(np.unique(keys))
    enough = len(keys) >= max(ROWS_TO_BE_UNIQUE, 0.9 * sample.rows)
    return enough and repeats <= (len(keys) / 200 if sample.whole else 0)
