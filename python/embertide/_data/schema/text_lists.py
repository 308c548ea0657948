"""Finds lists in text: printed ones such as [1 2], and joined ones such as a|b."""

import re
from typing import NamedTuple

import numpy as np

from ... import _core
from .sample import ColumnSample

_PRINTED = re.compile(
    r"(?:(?:np\.)?array|tensor|list|tuple|(?:frozen)?set|densevector|wrappedarray|arrayseq"
    r"|arraybuffer|vector|c)\(.*\)|\[.*\]|\(.*\)|\{.*\}",
    re.IGNORECASE | re.DOTALL,
)
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|(?<!\w)[bu]?'(?:\\.|[^'\\])*'""")
_DICT = re.compile(r"""\{\s*("[^"]*"|'[^']*'|\d+)\s*:.*\}|\{\w+(=| -> ).*\}""", re.DOTALL)
_SPARSE_VECTOR = re.compile(r"\(\d+, ?\[[\d, ]*\], ?\[.*\]\)|SparseVector\(.*\)", re.DOTALL)
_LIST_START = re.compile(r"(\w+\()?\[(['\"]|[-\d\s.]+[,\]]).*", re.DOTALL)
_PAIR = re.compile(r"[\w-]+:[\w.-]+")
_WEIGHTED = re.compile(r"[^:\s]+:-?\d*\.\d+")
_NUMBER = re.compile(r"-?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan", re.IGNORECASE)
_CODE = re.compile(r"[A-Za-z_-]*\d[\w-]*")


class Cut(NamedTuple):
    separator: str
    sure: bool = True  # whether the text can hardly be anything else


def _cells(column: ColumnSample) -> list[str]:
    """Without those that spell a missing value."""
    return [cell for cell in column.head if len(cell) > 4 or not _is_missing(cell)]


def _is_missing(cell: str) -> bool:
    number = _core.number_of_text(cell, _core.DecimalMark.point)
    return number is not None and number != number


def _is_number(item: str) -> bool:
    return _core.number_of_text(item, _core.DecimalMark.point) is not None


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    # The first few settle it for nearly every column.
    return any(map(pattern.fullmatch, cells[:20])) and (
        sum(map(bool, map(pattern.fullmatch, cells))) >= 0.9 * len(cells)
    )


def is_printed(column: ColumnSample) -> bool:
    """Whether its cells are lists as some language prints them."""
    if not column.shows(")]}"):
        return False
    cells = _cells(column)
    # One R vector in two may be a bare value.
    if sum(cell.startswith("c(") and cell[-1] == ")" for cell in cells) > len(cells) / 20:
        return True
    if not _mostly(_PRINTED, cells) or holds_dicts(column):
        return False
    # Such as (not set), {a-guid} and an accountant's (1,200.50) are single values.
    return any(
        cell[0] not in "({" or (("," in cell or cell[1] in "'\"") and not _is_number(cell))
        for cell in cells
    )


def holds_dicts(column: ColumnSample) -> bool:
    return bool(column.shows("{")) and _mostly(_DICT, [x for x in _cells(column) if x != "{}"])


def holds_sparse_vectors(column: ColumnSample) -> bool:
    return bool(column.shows("(")) and any(map(_SPARSE_VECTOR.fullmatch, column.head))


def holds_weighted_items(column: ColumnSample, separator: str) -> bool:
    """Such as 12:0.5,17:0.25."""
    return _mostly(_WEIGHTED, [cell.split(separator)[0] for cell in _cells(column)])


def find_cut(column: ColumnSample) -> Cut | None:
    """What cuts the column's text into lists, if it holds those."""
    if column.printed:
        return Cut(_printed_separator(column))
    if holds_dicts(column):
        return None
    for separator in column.shows("^|;,\t\x02 "):
        cells = _cells(column)
        rows = [[x.strip() for x in cell.split(separator) if x.strip()] for cell in cells]
        holding = sum(separator in cell for cell in cells)
        if holding > len(cells) / 20 and (cut := _joined(column, separator, rows, holding)):
            return cut
    return None


def _printed_separator(column: ColumnSample) -> str:
    """A space also stands for commas, but would cut a phrase that has no quotes."""
    bare = "".join(_QUOTED.sub("", cell) for cell in column.head)
    separator = next(filter(bare.__contains__, ",;|^"), " ")
    if separator == "," and np.isinf(column.numbers(",")[0]).any():
        return "," if np.isinf(column.numbers(" ")[0]).any() else " "
    return separator


def _joined(
    column: ColumnSample, separator: str, rows: list[list[str]], holding: int
) -> Cut | None:
    lengths = set(map(len, rows))
    uneven = holding < len(rows) or len(lengths) > 1
    several = [row for row in rows if len(row) > 1]
    guess = Cut(separator, sure=False)
    # A few bad cells among numbers such as 1,5 do not make them lists.
    if column.is_numeric(but=0.02):
        return guess if uneven and separator in ", " and _unlike_numbers(several) else None
    if several and all(_NUMBER.fullmatch(item) for row in several for item in row):
        if uneven or any("." in item for row in several for item in row):
            return Cut(separator)
    elif uneven and separator in "^|\x02":
        return Cut(separator)
    if len(several) < 10:
        return None
    items = {item for row in rows for item in row}
    if all(map(_PAIR.fullmatch, items)) or (uneven and all(map(_CODE.fullmatch, items))):
        return guess
    if not uneven and max(lengths) < 3:
        return None  # a pair, such as a width and a height
    return guess if _mixed(rows) and (separator != " " or _few_items(rows)) else None


def _unlike_numbers(rows: list[list[str]]) -> bool:
    """Whether cells such as 101,202 and 7,30, each of which is a number, are lists."""
    if len(rows) < 50 or not all(item.isdigit() and item[0] != "0" for row in rows for item in row):
        return False
    # Among thousands the first group is often shorter. Fractions of varying length end in no zero.
    if all(len(item) == 3 for row in rows for item in row):
        return True
    return len({len(row[-1]) for row in rows}) > 1 and any(row[-1][-1] == "0" for row in rows)


def _mixed(rows: list[list[str]]) -> bool:
    """Unlike the parts of a name or an address, a list's items turn up at any place in it."""
    firsts = {row[0] for row in rows if row}
    later = [item for row in rows for item in row[1:]]
    return sum(item in firsts for item in later) > len(later) / 4


def _few_items(rows: list[list[str]]) -> bool:
    return len(set(map(tuple, rows))) > 1.5 * len({item for row in rows for item in row})


def possible_separator(column: ColumnSample) -> str | None:
    """For text that `find_cut` leaves whole: a sign that may cut it into items all the same."""
    for sign in column.shows("^|;,/+#:&~"):
        rows = [list(filter(None, cell.split(sign))) for cell in column.head]
        if len(set(map(tuple, rows))) < 20:
            return None
        items = [item for row in rows for item in row]
        if _mixed(rows) and _few_items(rows) and not all(map(str.isdigit, items)):
            return sign
        several = sum(len(row) > 2 for row in rows) > len(rows) / 10
        if sign in "^|;," and several and len(" ".join(items).split()) < 3 * len(items):
            return sign
    return None


def holds_broken_lists(column: ColumnSample) -> bool:
    """Such as the [3, 17, 2... that pandas displays."""
    return bool(column.shows("[")) and _mostly(_LIST_START, _cells(column))
