"""CSV and its relatives. Cells stay bytes, so an id that looks like a number is not changed."""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ... import _core
from .dialect import sniff
from .leaves import Leaf
from .options import Expected, TextOptions
from .quotes import as_text, whole_rows
from .separators import RARE_IN_CELLS
from .split import Chunk, DamagedFile, Request, Split, Task, naming
from .stand_ins import StandIns
from .text_file import MAX_ROW_BYTES, TextFile

# Takes the place of a cell whose quote would swallow the lines after it.
_UNCLOSED = "\x02unclosed"
_NO_QUOTES = "--no-quotes reads quotes as ordinary characters"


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
        separator = self._stand_ins.separator
        self._filler = f' \t"{separator}'.encode()
        # A row of numbers that equals the header may be data.
        words = [each for each in dialect.header or () if re.search(r"[^\W\d]", each)]
        self._header = [each.lower() for each in dialect.header or ()] if words else []
        # Finds the lines that may be blank, or a header. Only their blocks need a closer look.
        named = "|".join(map(re.escape, filter(None, dialect.header or ()))) if words else "(?!)"
        self._odd_line = re.compile(
            b"\n(?:[%s]+[\r\n]|" % re.escape(self._filler)
            + f'[ "{re.escape(separator)}]*(?i:{named})[ "\r\n{re.escape(separator)}])'.encode()
        )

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
        for block in filter(None, self._whole_rows()):
            yield functools.partial(self._parse, block, request.roots)

    def _lines(self) -> Iterator[bytes]:
        lines_left = self._dialect.lines_before_data
        for block in self._text.blocks():
            start = 0
            while lines_left and (line := re.compile(rb"\r\n?|\n").search(block, start)):
                start, lines_left = line.end(), lines_left - 1
            if b"\0" in block:
                self.note(f"{self.name} has NUL bytes, which stay part of their cells")
            yield self._stand_ins.put_in(block[start:])

    def _whole_rows(self) -> Iterator[bytes]:
        if self._quotes is False:
            yield from self._lines()
            return
        separator, rest = self._stand_ins.separator, b""
        width = 0 if self._quotes else self._dialect.width
        for lines in self._lines():
            rows, rest = whole_rows(rest + lines, separator, width, MAX_ROW_BYTES, self._mended)
            yield rows
        yield whole_rows(rest, separator, width, 0, self._mended)[0]

    def _mended(self, cell: bytes) -> bytes:
        """What stands for a cell with a stray quote: its text, or what makes its row a bad one."""
        separator = self._dialect.separator
        if self._quotes is None and (separator in RARE_IN_CELLS or len(separator) > 1):
            self.note(f"{self.name} has quotes that do not close, which stay part of their cells")
            return as_text(cell)
        return (_UNCLOSED + self._stand_ins.separator * self._dialect.width).encode()

    def _parse(self, block: bytes, columns: list[str] | None) -> Chunk:
        if b"\n" not in block:
            block = block.replace(b"\r", b"\n")
        odd = bool(self._odd_line.search(block) or self._odd_line.match(b"\n" + block[:65536]))
        batch, invalid = self._read(block, None if odd else columns)
        if not odd and not invalid:
            return Chunk(batch)

        # Of every row that pyarrow counted, whether it is no row of the table.
        void = np.zeros(len(batch) + len(invalid), bool)
        places = [row.number - 1 for row in invalid]
        void[places] = [not row.text.encode().strip(self._filler) for row in invalid]
        end, damage = len(void), ""
        if odd:
            parsed = np.delete(np.arange(len(void)), places)
            void[parsed], reordered = self._void_rows(batch)
            if reordered is not None:
                end = parsed[reordered]
                damage = "it is a second header, with the columns in another order"
            batch = batch.filter(pa.array(~void[parsed] & (parsed < end)))
        before = np.cumsum(void)
        bad = [(at, row) for at, row in zip(places, invalid, strict=True) if at < end]
        faults = [(at - int(before[at]), self._fault(row)) for at, row in bad if not void[at]]
        return Chunk(batch, faults, damage)

    def _void_rows(self, batch: pa.RecordBatch) -> tuple[np.ndarray, int | None]:
        """Which are empty or the header again, and the first with its names in another order."""
        void = _empty_rows(batch) & self._drops_empty_rows
        if void.any():
            self.note(f"{self.name} has rows with no values, which are left out")
        for at in _rows_of_names(batch, self._header):
            cells = [each[at].as_py().decode().strip().lower() for each in batch.columns]
            if cells == self._header:
                void[at] = True
                self.note(f"{self.name} repeats its header; those lines are left out")
            elif sorted(cells) == sorted(self._header):
                return void, at
        return void, None

    def _fault(self, row: pyarrow.csv.InvalidRow) -> str:
        if _UNCLOSED in row.text:
            trust = "" if self._quotes else ", and --quotes lets a cell hold what looks like rows"
            return f"it opens a quote that is never closed; {_NO_QUOTES}{trust}"
        hint = f"; {_NO_QUOTES}" if '"' in row.text and self._quotes is None else ""
        text = self._stand_ins.original(row.text[:60])
        return f"it has {row.actual_columns} cells, not {row.expected_columns}: {text!r}{hint}"

    def _read(
        self, block: bytes, columns: list[str] | None
    ) -> tuple[pa.RecordBatch, list[pyarrow.csv.InvalidRow]]:
        invalid = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            invalid.append(row)
            return "skip"

        names = self.types.names
        read = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=names
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self._stand_ins.separator,
            quote_char=self._quotes is not False and '"',
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        )
        convert = pyarrow.csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(columns or names, pa.binary())
        )
        with naming(self.name):
            table = pyarrow.csv.read_csv(arrow_copy(block), read, parse, convert)
        return self._stand_ins.taken_out(one_batch(table), block), invalid


def _empty_rows(batch: pa.RecordBatch) -> np.ndarray:
    import pyarrow.compute as pc

    joined = pc.binary_join_element_wise(*batch.columns, pa.scalar(b"", pa.binary()))
    empty: np.ndarray = pc.match_substring_regex(joined, r"^[ \t]*$").to_numpy(zero_copy_only=False)
    return empty


def _rows_of_names(batch: pa.RecordBatch, names: list[str]) -> list[int]:
    """Those whose every cell is among the names."""
    import pyarrow.compute as pc

    rows = np.arange(len(batch) if names else 0)
    for column in batch.columns:
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(column.take(rows).cast(pa.string())))
        rows = rows[np.asarray(pc.is_in(cells, pa.array(names, pa.string())))]
    return list(map(int, rows))


def one_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


def arrow_copy(block: bytes) -> pa.Buffer:
    """Arrow's threads may be the last to hold the input, and must not need the GIL to free it."""
    buffer = pa.allocate_buffer(len(block))
    memoryview(buffer).cast("B")[:] = block
    return buffer
