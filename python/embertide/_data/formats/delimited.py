"""CSV and its relatives. Cells stay bytes, so an id that looks like a number is not changed."""

import functools
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ... import _core
from .dialect import sniff
from .leaves import Leaf
from .options import Expected, TextOptions
from .quotes import as_text, whole_rows
from .separators import RARE_IN_CELLS
from .split import Chunk, DamagedFile, Place, Request, Split, Task
from .stand_ins import StandIns
from .text_file import MAX_ROW_BYTES, Text, TextFile

# Takes the place of a cell whose quote would swallow the lines after it.
_UNCLOSED = "\x02unclosed"
_NO_QUOTES = "--no-quotes reads quotes as ordinary characters"
_OTHER_HEADER = "it is a second header, with the columns in another order"


class DelimitedSplit(Split):
    def __init__(self, text: TextFile, expected: Expected, options: TextOptions) -> None:
        super().__init__(text.file)
        self._text, self._quotes = text, options.quotes
        dialect = sniff(text.head, expected, options)
        if dialect is None:
            raise DamagedFile(self.name, "its first row is not delimited text")
        for doubt in dialect.doubts:
            self.note(f"{self.name}: {doubt}")
        self._stand_ins = StandIns(dialect.separator)
        self._dialect = dialect
        self._absent_labels: Sequence[str] = ()
        names = [cell or f"c{i}" for i, cell in enumerate(dialect.header or [])]
        self.unnamed = [f"c{i}" for i, cell in enumerate(dialect.header or []) if not cell]
        self.types = pa.schema((name, pa.binary()) for name in names or self._numbered(expected))
        self.text = _core.TextRules(True, dialect.mark)
        self.serial |= text.compressed
        self.rows = max(text.lines - dialect.lines_before_data, 0)
        # Where no label is expected, a row of empty cells is a row to score.
        self._drops_empty_rows = not expected.labels or any(map(self.has, expected.labels))
        # A row of numbers that equals the header may be data.
        has_words = any(re.search(r"[^\W\d]", each) for each in dialect.header or ())
        self._header = dialect.header if dialect.header and has_words else []

    def _numbered(self, expected: Expected) -> list[str]:
        width, known = self._dialect.width, expected.names
        if not expected.positional:
            return [f"c{i}" for i in range(width)]
        extra = self._dialect.ends_empty and (expected.trailing_separator or width > len(known))
        names = list(known)
        if width - extra == len(known) - len(expected.labels) < len(known):
            self._absent_labels = expected.labels
            names = [name for name in known if name not in expected.labels]
        elif width - extra != len(known) and not (
            expected.trailing_separator and width > len(known)
        ):
            raise ValueError(
                f"{self.name} has no header and {width} columns, where {len(known)} are expected"
            )
        return names + [f"c{len(known) + i}" for i in range(width - len(names))]

    def locate(self, columns: Sequence[str]) -> list[Leaf | pa.Scalar]:
        if self._absent_labels:
            problem = f"{self.name} has no header, and is short of exactly the label column"
            if not set(self._absent_labels).isdisjoint(columns):
                raise ValueError(f"{problem}, {', '.join(self._absent_labels)}")
            self.note(f"{problem}; the other columns are matched in order")
        return super().locate(columns)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        names = self.types.names
        places = {name: place for place, name in enumerate(names)}
        parser = _core.DelimitedParser(
            self._stand_ins.separator,
            quotes=self._quotes is not False,
            drops_empty_rows=self._drops_empty_rows,
            names=names,
            wanted=[places[name] for name in request.roots or ()] or range(len(names)),
            header=self._header,
        )
        for block, place in self._whole_rows(request.start):
            if block:
                yield functools.partial(self._parse, parser, block, place)

    def _lines(self, start: Place) -> Iterator[Text]:
        lines_left = 0 if start else self._dialect.lines_before_data
        for block, place in self._text.blocks(start):
            first = 0
            while lines_left and (line := re.compile(rb"\r\n?|\n").search(block, first)):
                first, lines_left = line.end(), lines_left - 1
            if b"\0" in block:
                self.note(f"{self.name} has NUL bytes, which stay part of their cells")
            yield self._stand_ins.put_in(block[first:]), () if first else place

    def _whole_rows(self, start: Place) -> Iterator[Text]:
        """A place is how much a block of lines left over, then its own. With 0, it is all read."""
        if self._quotes is False:
            yield from ((lines, place and (0, *place)) for lines, place in self._lines(start[1:]))
            return
        separator, width = self._stand_ins.separator, 0 if self._quotes else self._dialect.width
        blocks, rest, place = self._lines(start[1:]), b"", start
        if start and start[0]:
            rest = next(blocks, (b"", ()))[0][-start[0] :]
        for lines, origin in blocks:
            place = place if rest else origin and (0, *origin)
            rows, rest = whole_rows(rest + lines, separator, width, MAX_ROW_BYTES, self._mended)
            yield rows, place
            place = (len(rest), *origin) if origin and len(rest) <= len(lines) else ()
        yield whole_rows(rest, separator, width, 0, self._mended)[0], ()

    def _mended(self, cell: bytes) -> bytes:
        """What stands for a cell with a stray quote: its text, or what makes its row a bad one."""
        separator = self._dialect.separator
        if self._quotes is None and (separator in RARE_IN_CELLS or len(separator) > 1):
            self.note(f"{self.name} has quotes that do not close, which stay part of their cells")
            return as_text(cell)
        return (_UNCLOSED + self._stand_ins.separator * self._dialect.width).encode()

    def _parse(self, parser: _core.DelimitedParser, block: bytes, place: Place) -> Chunk:
        rows = parser.parse(block if b"\n" in block else block.replace(b"\r", b"\n"))
        if rows.had_empty_rows:
            self.note(f"{self.name} has rows with no values, which are left out")
        if rows.had_header:
            self.note(f"{self.name} repeats its header; those lines are left out")
        return Chunk(
            self._stand_ins.taken_out(pa.record_batch(rows), block),
            [(row, self._fault(cells, text)) for row, cells, text in rows.ragged],
            _OTHER_HEADER if rows.ended_at_other_header else "",
            place,
        )

    def _fault(self, cells: int, text: str) -> str:
        if _UNCLOSED in text:
            trust = "" if self._quotes else ", and --quotes lets a cell hold what looks like rows"
            return f"it opens a quote that is never closed; {_NO_QUOTES}{trust}"
        hint = f"; {_NO_QUOTES}" if '"' in text and self._quotes is None else ""
        shown = self._stand_ins.original(text[:60])
        return f"it has {cells} cells, not {len(self.types)}: {shown!r}{hint}"
