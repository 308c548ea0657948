"""Works out how a delimited file is written, from its first rows."""

import contextlib
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ... import _core
from ..split import folded

# In order of preference. A space counts only if none of them splits the rows.
SEPARATORS = "\t;|\x01,"
HEAD_ROWS = 200
MOST_TITLE_ROWS = 30
MARKS = {".": _core.DecimalMark.point, ",": _core.DecimalMark.comma}

_NUMBER = re.compile(r"[-+\u2212($.]*\d[\W\d]*([eE][+-]?\d+)?|true|false", re.IGNORECASE)
_POSITIONAL = re.compile(r"c\d+")


@dataclass(frozen=True)
class TextOptions:
    """What the user said of delimited files. None leaves a thing to be found out."""

    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        given = self.separator
        if given is not None and not re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]', str(given)):
            raise ValueError(f"the separator must be one ASCII character, not {given!r}")
        if self.decimal is not None and self.decimal not in MARKS:
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")


@dataclass(frozen=True)
class Expected:
    """What is known of the columns beforehand. It settles whether a file has a header."""

    names: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    complete: bool = False  # whether `names` are all of a schema's columns, in order
    trailing_separator: bool = False  # whether an empty column came after those
    decimal: str | None = None  # for a file that does not show its own

    @property
    def positional(self) -> bool:
        return self.complete and self.names == tuple(f"c{i}" for i in range(len(self.names)))

    def named_in(self, cells: list[str]) -> bool:
        # A cell such as C1 is an id more often than it is the name that was made up for a column.
        names = {name if _POSITIONAL.fullmatch(name) else folded(name) for name in self.names}
        return any(cell in names or (folded(cell) in names and cell[:1] != "C") for cell in cells)


class _Row(NamedTuple):
    cells: list[str]
    end: int  # lines up to its last


@dataclass
class Dialect:
    separator: str
    titles: list[str]
    header: list[str] | None
    lines_before_data: int
    width: int
    ends_empty: bool  # whether every row's last cell is
    mark: _core.DecimalMark


def sniff(head: bytes, expected: Expected, options: TextOptions) -> Dialect | None:
    text = head.decode(errors="replace")
    # Excel's way to state the separator.
    stated = re.match(r'"?sep=(.)"?[ ,;]*(\r\n?|\n)', text)
    separator = options.separator or (stated[1] if stated else _best_separator(text))
    rows = _first_rows(text, separator)[bool(stated) :]
    if not rows:
        return None
    titles = _title_rows([row.cells for row in rows], expected)
    cells = [row.cells for row in rows[titles:]]
    has_header = _has_header(cells, expected) if options.header is None else options.header
    data = cells[has_header:]
    width = _usual_width(data) if data else len(cells[0])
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
        [separator.join(filter(None, row.cells)) for row in rows[:titles]],
        [*cells[0], ""][:width] if has_header else None,
        rows[skipped - 1].end if skipped else bool(stated),
        width,
        ends_empty,
        _decimal_mark(data, expected, options),
    )


def _first_rows(text: str, separator: str) -> list[_Row]:
    rows: list[_Row] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    with contextlib.suppress(csv.Error):
        while len(rows) < HEAD_ROWS and (row := next(reader, None)) is not None:
            if any(cells := [cell.strip() for cell in row]):
                rows.append(_Row(cells, reader.line_num))
    return rows


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _best_separator(text: str) -> str:
    """The one that cuts the first rows most evenly."""

    def evenness(separator: str) -> tuple[int, int]:
        if separator not in text:
            return 0, 0
        rows = [row.cells for row in _first_rows(text, separator)]
        width = _usual_width([row for row in rows if len(row) > 1])
        even = sum(len(row) == width for row in rows)
        return (even, width) if 2 * even >= len(rows) - MOST_TITLE_ROWS else (0, 0)

    scores = {separator: evenness(separator) for separator in SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator])
    if scores[best][0]:
        return best
    return " " if evenness(" ")[0] == len(_first_rows(text, " ")) else ","


def _title_rows(rows: list[list[str]], expected: Expected) -> int:
    """How many rows at the top are no part of the table."""
    width = _usual_width([row for row in rows if len(row) > 1] or rows)

    def may_be_title(row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if len(row) == width:
            return filled < width and filled <= max(1, min(2, width // 2))
        return len(row) == 1 or not expected.named_in(row)

    count = next((i for i, row in enumerate(rows) if not may_be_title(row)), 0)
    if count > MOST_TITLE_ROWS:
        return 0
    if _has_header(rows[count:], expected):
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


def _decimal_mark(
    rows: list[list[str]], expected: Expected, options: TextOptions
) -> _core.DecimalMark:
    if options.decimal:
        return MARKS[options.decimal]
    shown = set()
    width = _usual_width(rows)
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
