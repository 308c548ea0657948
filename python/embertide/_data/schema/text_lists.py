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
_PAIR = re.compile(r"[^:\s]+:-?\d*\.\d+")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan", re.IGNORECASE)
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
    return _mostly(_PAIR, [cell.split(separator)[0] for cell in _cells(column)])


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
    items = {item for row in rows for item in row}
    # A few bad cells among numbers such as 1,5 do not make them lists.
    if column.is_numeric(but=0.02):
        # Digits in groups of three are one number, unless its first group is never shorter.
        grouped = separator in ", " and all(len(item) == 3 and item.isdigit() for item in items)
        return Cut(separator, sure=False) if grouped and uneven and holding >= 50 else None
    several = [row for row in rows if len(row) > 1]
    if several and all(_NUMBER.fullmatch(item) for row in several for item in row):
        if uneven or any("." in item for item in items):
            return Cut(separator)
    elif uneven and separator in "^|\x02":
        return Cut(separator)
    if len(several) < 10:
        return None
    if all(map(_PAIR.fullmatch, items)):
        return Cut(separator, sure=False)
    if not uneven and max(lengths) < 3:
        return None  # a pair, such as a width and a height
    # The other signs are common in ordinary text. Unlike the parts of a name or an address, the
    # items of a list turn up at any place in it.
    firsts = {row[0] for row in rows if row}
    later = [item for row in rows for item in row[1:]]
    mixed = sum(item in firsts for item in later) > len(later) / 4
    few_words = len(set(map(tuple, rows))) > 1.5 * len(items)
    codes = uneven and all(map(_CODE.fullmatch, items))
    return (
        Cut(separator, sure=False) if codes or (mixed and (few_words or separator != " ")) else None
    )


def possible_separator(column: ColumnSample) -> str | None:
    """For text that `find_cut` leaves whole: a sign that cuts it into several short items."""
    for separator in column.shows("^|;,"):
        rows = [cell.split(separator) for cell in column.head if separator in cell]
        words = sum(len(item.split()) for row in rows for item in row)
        several = sum(len(row) > 2 for row in rows) > len(column.head) / 10
        if several and words < 3 * sum(map(len, rows)) and len(set(map(tuple, rows))) > 20:
            return separator
    return None
