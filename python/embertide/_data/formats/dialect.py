"""Works out how a delimited file is written, from its first rows."""

import functools
import re
from dataclasses import dataclass

from ... import _core
from ..._old_names import moved_from
from .options import Expected, TextOptions
from .separators import MARKS, MOST_TITLE_ROWS, best_separator, first_rows, usual_width
from .stand_ins import StandIns

__getattr__ = moved_from(__name__)

_NUMBER = re.compile(r"[-+\u2212($.]*\d[\W\d]*([eE][+-]?\d+)?|true|false", re.IGNORECASE)
_WORD = re.compile(r"(?!(na|n/a|nan|null|none|inf|[0-9a-f]{6,})$)[^\W\d].*", re.IGNORECASE)


@dataclass
class Dialect:
    separator: str
    doubts: list[str]  # the guesses that the user should know of
    header: list[str] | None
    lines_before_data: int
    width: int
    ends_empty: bool  # whether every row's last cell is
    mark: _core.DecimalMark


def sniff(head: bytes, expected: Expected, options: TextOptions) -> Dialect | None:
    # Excel's way to state the separator.
    stated = re.match(rb'"?sep=([^"\r\n\0\x80-\xff])"?[ ,;]*(\r\n?|\n)', head)
    separator, rival = options.separator or (stated[1].decode() if stated else ""), None
    rows_by = functools.cache(lambda separator: first_rows(head, separator, options.quotes))
    if not separator:
        separator, rival = best_separator(head, rows_by)
    rows = rows_by(separator)[bool(stated) :]
    if not rows:
        return None
    titles = _title_rows([row.cells for row in rows], expected)
    cells = [row.cells for row in rows[titles:]]
    has_header = _has_header(cells, expected) if options.header is None else options.header
    doubts = []
    if rival:
        doubts.append(f"its cells are cut at {separator!r}; --separator chooses {rival!r} instead")
    if titles:
        title = separator.join(filter(None, rows[titles - 1].cells))
        doubts.append(f"the table is taken to start below {title[:60]!r}")
    if options.header is None and not has_header and _names_numbers(cells, expected):
        has_header = True
        doubts.append("its first row is taken for a header; --no-header reads it as data")
    data = cells[has_header:]
    width = usual_width(data) if data else len(cells[0])
    ends_empty = all(not row[-1] for row in data if len(row) == width)
    if (
        has_header
        and not (width == len(cells[0]) + 1 and ends_empty)
        and any(cells[0][width:] or "?")
    ):
        width = len(cells[0])
    skipped = titles + has_header
    return Dialect(
        separator,
        doubts,
        [*map(StandIns(separator).original, cells[0]), ""][:width] if has_header else None,
        rows[skipped - 1].end if skipped else bool(stated),
        width,
        ends_empty,
        _decimal_mark(data, expected, options),
    )


def _title_rows(rows: list[list[str]], expected: Expected) -> int:
    """How many rows at the top are no part of the table."""
    width = usual_width([row for row in rows if len(row) > 1] or rows)

    def may_be_title(row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if len(row) == width:
            return filled < width and filled <= max(1, min(2, width // 2))
        return len(row) == 1 or not expected.named_in(row)

    count = next((i for i, row in enumerate(rows) if not may_be_title(row)), 0)
    if count > MOST_TITLE_ROWS:
        return 0
    if _has_header(rows[count:], expected) or _names_numbers(rows[count:], expected):
        return count
    prose = all(len(row) == 1 and not _NUMBER.fullmatch(row[0]) for row in rows[:count])
    return count if prose else 0


def _has_header(rows: list[list[str]], expected: Expected) -> bool:
    first, rest = rows[0], rows[1:]
    numbers = any(_NUMBER.fullmatch(cell) for cell in first)
    recurs = any(
        a and a == b for row in rest if row != first for a, b in zip(first, row, strict=False)
    )
    if expected.named_in(first) and not (numbers and recurs):
        return True
    if expected.positional:
        return False
    if len(first) > 2 and first == [str(i) for i in range(len(first))]:
        return True  # what pandas writes for columns with no names
    return not numbers and not recurs and first not in rest[:1]


def _names_numbers(rows: list[list[str]], expected: Expected) -> bool:
    """Whether a word stands above a column of numbers, in a row that may have numbers too."""
    first, rest = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    if expected.by_number or len(set(first)) < len(first):
        return False
    for name, *column in zip(first, *(row for row in rest if row != first), strict=True):
        values = list(filter(None, column))
        if _WORD.fullmatch(name) and len(values) >= 5 and all(map(_NUMBER.fullmatch, values)):
            return True
    return False


def _decimal_mark(
    rows: list[list[str]], expected: Expected, options: TextOptions
) -> _core.DecimalMark:
    if options.decimal:
        return MARKS[options.decimal]
    shown = set()
    width = usual_width(rows)
    for column in zip(*(row for row in rows if len(row) == width), strict=True):
        marked = {cell for cell in column if "." in cell or "," in cell}
        fitting = [
            sign
            for sign, mark in MARKS.items()
            if all(_core.number_of_text(cell, mark) is not None for cell in marked)
        ]
        if len(fitting) == 1:
            shown.add(fitting[0])
    if not shown and expected.decimal:
        return MARKS[expected.decimal]
    return MARKS[shown.pop()] if len(shown) == 1 else _core.DecimalMark.unknown
