"""CSV and its relatives. Cells stay bytes, so an id that looks like a number is not changed."""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ... import _core
from ..leaves import Leaf
from ..split import Chunk, DamagedFile, Request, Split, Task, naming
from .dialect import Expected, TextOptions, sniff
from .text_file import TextFile

# Takes the place of a line whose quote would swallow the lines after it.
_UNCLOSED = b"\x02unclosed"


class DelimitedSplit(Split):
    def __init__(self, text: TextFile, expected: Expected, options: TextOptions) -> None:
        super().__init__(text.file)
        self._text = text
        dialect = sniff(text.head, expected, options)
        if dialect is None:
            raise DamagedFile(self.name, "its first row is not delimited text")
        if dialect.titles:
            self.note(f"{self.name}: the table is taken to start below {dialect.titles[-1][:60]!r}")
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
        self._filler = b' \t"' + dialect.separator.encode()
        self._blank_line = re.compile(b"\n[%s]+[\r\n]" % re.escape(self._filler))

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
        lines_left = self._dialect.lines_before_data
        for block in self._text.blocks():
            start = 0
            while lines_left and (line := re.compile(rb"\r\n?|\n").search(block, start)):
                start, lines_left = line.end(), lines_left - 1
            if start < len(block):
                yield functools.partial(self._parse, block[start:], request.roots)

    def _parse(self, block: bytes, columns: list[str] | None) -> Chunk:
        if b"\n" not in block:
            block = block.replace(b"\r", b"\n")
        blanks = bool(
            self._blank_line.search(block) or self._blank_line.match(b"\n" + block[:65536])
        )
        batch, invalid = self._read(block, None if blanks else columns)
        quotes = block.count(b'"') if b'"' in block else 0
        if quotes % 2 and len(batch) + len(invalid) < len(list(filter(None, block.splitlines()))):
            batch, invalid = self._read(
                self._without_open_quotes(block), None if blanks else columns
            )
        if not blanks and not invalid:
            return Chunk(batch)

        # Of every row that pyarrow counted, whether it is blank.
        blank = np.zeros(len(batch) + len(invalid), bool)
        places = [row.number - 1 for row in invalid]
        blank[places] = [not row.text.encode().strip(self._filler) for row in invalid]
        if blanks and self._drops_empty_rows and (empty := _empty_rows(batch)).any():
            self.note(f"{self.name} has rows with no values, which are left out")
            blank[np.delete(np.arange(len(blank)), places)] = empty
            batch = batch.filter(pa.array(~empty))
        before = np.cumsum(blank)
        bad = [(row.number - 1, self._fault(row)) for row in invalid]
        return Chunk(batch, [(at - int(before[at]), cause) for at, cause in bad if not blank[at]])

    def _fault(self, row: pyarrow.csv.InvalidRow) -> str:
        if row.text.startswith(_UNCLOSED.decode()):
            return "it opens a quote that is never closed"
        return f"it has {row.actual_columns} cells, not {row.expected_columns}: {row.text[:60]!r}"

    def _without_open_quotes(self, block: bytes) -> bytes:
        separator = self._dialect.separator.encode()
        refused = _UNCLOSED + separator * self._dialect.width
        return b"".join(
            refused + b"\n"
            if line.count(b'"') % 2 and separator + b'"' in separator + line
            else line
            for line in block.splitlines(keepends=True)
        )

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
            delimiter=self._dialect.separator,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        )
        convert = pyarrow.csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(columns or names, pa.binary())
        )
        with naming(self.name):
            table = pyarrow.csv.read_csv(arrow_copy(block), read, parse, convert)
        return one_batch(table), invalid


def _empty_rows(batch: pa.RecordBatch) -> np.ndarray:
    import pyarrow.compute as pc

    joined = pc.binary_join_element_wise(*batch.columns, pa.scalar(b"", pa.binary()))
    empty: np.ndarray = pc.match_substring_regex(joined, r"^[ \t]*$").to_numpy(zero_copy_only=False)
    return empty


def one_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


def arrow_copy(block: bytes) -> pa.Buffer:
    """Arrow's threads may be the last to hold the input, and must not need the GIL to free it."""
    buffer = pa.allocate_buffer(len(block))
    memoryview(buffer).cast("B")[:] = block
    return buffer
