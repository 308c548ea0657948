"""Chooses the features of the columns that the user said nothing of."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ... import _core
from ...features import Hour, Ids, Number, Weekday
from ..formats.leaves import is_text
from .choices import Feature
from .sample import ColumnSample, Floats, Sample
from .selection import TYPED_NAME
from .tally import distinct_values
from .text_lists import (
    Cut,
    find_cut,
    holds_broken_lists,
    holds_dicts,
    holds_sparse_vectors,
    holds_weighted_items,
    possible_separator,
)
from .times import Times, find_times, looks_like_dates

UNIQUE = "unique in each row"

_ID_NAME = re.compile(r"(?i:(^|[\W_]|user|item|^u|^i)ids?([\W_\d]|$))|[a-z](Id|ID)s?$")
_CODE_NAME = re.compile(r"(idx|index(ed)?|code|(^|[\W_])enc(oded)?)$", re.IGNORECASE)
# What pandas, R, Spark and Polars call a column whose header is empty, when they read it back.
_NO_NAME = re.compile(r"Unnamed: ?\d+(\.\d+)*|\.\.\.1|_c0")
_KEYS = re.compile(r"(.*?)(ids?|keys?|indices|index)", re.IGNORECASE | re.DOTALL)


@dataclass
class Role:
    reason: str
    features: list[Feature]
    left_out: bool = False
    doubtful: bool = False  # whether the user should be told
    remedy: str = ""  # what to do if the role is wrong


def _left_out(reason: str, remedy: str = "") -> Role:
    return Role(reason, [], left_out=True, doubtful=True, remedy=remedy)


def _doubted(reason: str, features: list[Feature], remedy: str) -> Role:
    return Role(reason, features, doubtful=True, remedy=remedy)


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


def weighted_role(name: str, weights: str, sample: Sample) -> Role:
    features: list[Feature] = [Ids(name, weights=weights)]
    values, lengths = sample.columns[weights].numbers()
    values = values[np.isfinite(values)]
    if len(distinct_values(values)) > 2 and not sample.columns[weights].survey().fractions:
        slots = sample.columns[name].count_keys()
        if np.median(np.abs(values)) > 100 or slots <= 2 * lengths.mean():
            return _doubted(
                f"weighted by {weights!r}, whose whole numbers look like ids, as in slot:id lines",
                features,
                f"if they are ids, write slot:id:1; if not, declare Ids(weights={weights!r})",
            )
    return Role("ids with weights", features)


def infer_role(name: str, sample: Sample, labels: Floats, unnamed: bool) -> Role:
    """`labels` may be empty. `unnamed` says that the header's cell for it is empty."""
    column = sample.columns[name]
    if re.fullmatch(r"__index_level_\d+__", name):
        return _left_out("an index of pandas")
    if holds_sparse_vectors(column):
        return _left_out("sparse vectors as Spark prints them", "write them as Parquet")
    typed = TYPED_NAME.search(name)
    cut = None if typed else find_cut(column)
    if cut and not cut.sure and find_times(name, column):
        cut = None
    if typed and typed[2] and column.holds(is_text):
        cut = Cut(" ")
    if cut or not column.is_wordy:
        found = column.survey(cut.separator if cut else None)
        if found.numbers + found.others == 0:
            return _left_out("empty in the sample")
        if found.lists or cut:
            return _list_role(name, column, found, cut, typed[1] if typed else None)
        if (unnamed or _NO_NAME.fullmatch(name)) and _core.are_an_index(column.numbers()[0]):
            return _left_out("row numbers with no name", "to keep them, give --sparse or --dense")

    times = find_times(name, column)
    if times and not times.guessed:
        return _time_role(name, times)
    if typed:
        role = Role("typed in the header", [Ids(name) if typed[1] == "token" else Number(name)])
    else:
        role = _single_role(name, column, labels)
    unique = isinstance(role.features[0], Ids) and _is_unique(column, sample)
    unsure = not typed and not _ID_NAME.search(name)
    if times and unsure and not _core.are_row_numbers(values := column.numbers()[0]):
        if isinstance(role.features[0], Number) or _core.seldom_repeat(values):
            return _time_role(name, times)
        return _doubted("numbers that may be times", role.features, "declare Hour and Weekday")
    if unique:
        return _left_out(UNIQUE, role.remedy)
    return role


def _list_role(
    name: str, column: ColumnSample, found: _core.NumberSurvey, cut: Cut | None, typed: str | None
) -> Role:
    split = cut.separator if cut else None
    points = column.printed and not found.others and all("." in cell for cell in column.head[:20])
    floats = points or column.holds(pa.types.is_floating)
    floats = floats and found.even and not _ID_NAME.search(name)
    if typed == "float" or (not typed and (floats or (found.fractions and not found.others))):
        if found.even:
            return Role("vectors", [Number(name, split=split)])
        return _left_out("lists of floats that differ in length")
    ids: list[Feature] = [Ids(name, split=split)]
    if not cut:
        return Role("lists of ids", ids)
    reason = f"lists of ids, split at {split!r}"
    if holds_weighted_items(column, cut.separator):
        remedy = "give the weights a column of their own, and declare Ids(weights=...)"
        return _doubted(f"{reason}; each id:weight pair is one id", ids, remedy)
    if not cut.sure:
        return _doubted(reason, ids, "to keep each cell whole, give --sparse")
    return Role(reason, ids)


def _time_role(name: str, times: Times) -> Role:
    features: list[Feature] = [Hour(name, format=times.format)] * times.has_hours
    features += [Weekday(name, format=times.format)] * times.has_dates
    reason = "times" if times.has_hours else "dates"
    reason += f" in the format {times.format!r}" if times.format else ""
    if times.rival:
        remedy = "to settle it, declare Hour and Weekday with a format"
        return _doubted(f"{reason}, though {times.rival!r} fits too", features, remedy)
    if times.guessed:
        reason = f"numbers that look like {reason if times.format else f'Unix {reason}'}"
        return _doubted(reason, features, "if they are not, give --sparse or --dense")
    return Role(reason, features)


def _single_role(name: str, column: ColumnSample, labels: Floats) -> Role:
    if column.is_wordy and not column.is_numeric():
        return _text_role(name, column)
    found = column.survey()
    others = found.others
    # A few bad cells among fractions are mistakes, which reading will report with their rows.
    few = others <= max(found.numbers / 50, found.numbers > 3)
    if (others and not column.holds(is_text)) or (found.fractions and few):
        return Role("numbers", [Number(name)])
    if others and column.is_numeric():
        return Role("numbers", [Number(name)])
    ids: list[Feature] = [Ids(name)]
    if others and few and not _ID_NAME.search(name):
        odd = next(filter(_is_no_number, column.texts()), "")
        return Role(f"whole numbers, but also text such as {odd[:40]!r}", ids, doubtful=True)
    if others:
        return _text_role(name, column)
    if _ID_NAME.search(name):
        return Role("named as ids", ids)
    if re.search(r"^0\d", "\n".join(column.head), re.MULTILINE):
        return Role("codes with leading zeros", ids)
    kind = _core.judge_whole_numbers(column.numbers(), labels)
    if kind == _core.WholeNumbers.ids:
        return Role("whole numbers that do not behave like counts", ids)
    if kind == _core.WholeNumbers.row_numbers:
        return Role("row numbers", ids)
    if kind == _core.WholeNumbers.counts_or_codes or _CODE_NAME.search(name):
        return Role(
            "counts, or ids numbered in order", [Number(name), Ids(name, name=f"{name}.id")]
        )
    return Role("counts", [Number(name)])


def _text_role(name: str, column: ColumnSample) -> Role:
    ids: list[Feature] = [Ids(name)]
    if looks_like_dates(column):
        remedy = "declare Hour and Weekday with a format"
        return _doubted("times that no one known format fits, read as text", ids, remedy)
    if holds_dicts(column):
        remedy = "to make each member a column, write JSON Lines or Parquet"
        return _doubted("dicts, each read as one text", ids, remedy)
    if holds_broken_lists(column):
        remedy = "write them in full, as JSON or Parquet"
        return _doubted("lists that are cut off or in no known form, read as text", ids, remedy)
    if separator := possible_separator(column):
        remedy = f"if so, declare Ids(split={separator!r})"
        return _doubted("text that may hold lists", ids, remedy)
    return Role("text", ids)


def _is_no_number(text: str) -> bool:
    return _core.number_of_text(text, _core.DecimalMark.point) is None


def _is_unique(column: ColumnSample, sample: Sample) -> bool:
    """Real ids from a vast range may rarely repeat in a sample, so there any repeat counts."""
    keys = column.keys()[0]
    repeats = len(keys) - column.count_keys()
    enough = len(keys) >= max(_core.ROWS_TO_BE_UNIQUE, 0.9 * sample.rows)
    return enough and repeats <= (len(keys) / 200 if sample.whole else 0)
