"""Cuts the first rows of delimited text, and finds what separates their cells."""

import contextlib
import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ... import _core
from .quotes import as_text, whole_rows
from .stand_ins import StandIns

# In order of preference. A space counts only if none of them splits the rows.
SEPARATORS = "\t;|\x01,"
# Cells seldom hold these, so their writers seldom quote.
RARE_IN_CELLS = ("\t", "\x01")
HEAD_ROWS = 200
MOST_TITLE_ROWS = 30
MARKS = {".": _core.DecimalMark.point, ",": _core.DecimalMark.comma}


class Row(NamedTuple):
    cells: list[str]
    end: int  # lines up to its last


def first_rows(head: bytes, separator: str, quotes: bool | None) -> list[Row]:
    stand_ins = StandIns(separator)
    text, cut = stand_ins.put_in(head), stand_ins.separator
    if quotes is not False and b'"' in text:
        # A quote in the second half may close beyond the head.
        text += b"" if text.endswith((b"\r", b"\n")) else b"\n"
        whole, rest = whole_rows(text, cut, 0, len(text) // 2, as_text)
        text = whole or whole_rows(rest, cut, 0, 0, as_text)[0]
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(text), "utf-8", "replace", newline=""),
        delimiter=cut,
        quoting=csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL,
    )
    rows: list[Row] = []
    with contextlib.suppress(csv.Error):
        while len(rows) < HEAD_ROWS and (row := next(reader, None)) is not None:
            if any(cells := list(map(str.strip, row))):
                rows.append(Row(cells, reader.line_num))
    return rows


def usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


class _Cut:
    """The first rows, as one separator cuts them."""

    def __init__(self, separator: str, found: list[Row]) -> None:
        self.separator = separator
        self.rows = [row.cells for row in found]
        self.width = usual_width([row for row in self.rows if len(row) > 1])
        self.even = [row for row in self.rows if len(row) == self.width]
        self.splits = bool(self.even) and 2 * len(self.even) >= len(self.rows) - MOST_TITLE_ROWS

    def uncut_top(self) -> int:
        """The rows to the last uncut one above the table. A wrong separator leaves the header."""
        above = itertools.takewhile(
            lambda pair: not len(pair[0]) == len(pair[1]) == self.width,
            itertools.pairwise(self.rows),
        )
        return max((i for i, (row, _) in enumerate(above, 1) if len(row) == 1), default=0)

    def is_padding(self) -> bool:
        """Tabs also stand beside other separators, to line cells up or to keep them text."""
        return all(row[0].endswith(tuple(",;|")) or row[1].startswith(",") for row in self.even)

    def is_plain(self) -> bool:
        """Whether little else could explain it."""
        return self.separator in RARE_IN_CELLS or all(map(_is_number, self.even[-1]))

    def merit(self) -> tuple[int, ...]:
        shape = -self.uncut_top(), not self.is_padding(), self.separator in RARE_IN_CELLS
        return *shape, self.is_plain(), _is_number(self.even[-1][0]), len(self.even), self.width


def _is_number(cell: str) -> bool:
    return any(_core.number_of_text(cell, mark) is not None for mark in MARKS.values())


def best_separator(head: bytes, rows_by: Callable[[str], list[Row]]) -> tuple[str, str | None]:
    """Also returns one that the rows leave room for. `rows_by` gives the head's `first_rows`."""

    def cut_at(separator: str) -> _Cut:
        sign = separator.encode()  # whose first byte is far quicker to look for than two
        return _Cut(separator, rows_by(separator) if sign[:1] in head and sign in head else [])

    cuts = [cut for cut in map(cut_at, SEPARATORS) if cut.splits]
    if not cuts and (cut := cut_at(" ")).splits and cut.even == cut.rows:
        cuts.append(cut)
    if (cut := cut_at("::")).splits:
        cuts.append(cut)
    # A few ragged rows do not count against a separator.
    most = max((len(cut.even) for cut in cuts), default=0)
    close = [cut for cut in cuts if len(cut.even) >= min(0.9 * most, max(most - 1, 2))]
    if len(close) < 2:
        return close[0].separator if close else ",", None
    best, other, *_ = sorted(close, key=_Cut.merit, reverse=True)
    settled = best.is_plain() or other.is_padding() or best.uncut_top() < other.uncut_top()
    return best.separator, None if settled else other.separator
