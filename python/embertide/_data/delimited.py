"""CSV and its relatives. Cells stay bytes, so an id that looks like a number is not changed."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv

from .split import Expected, Split, naming
from .text_file import TextFile

SEPARATORS = "\t,;|\x01"
HEAD_ROWS = 200

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|true|false", re.IGNORECASE)
_POSITIONAL = re.compile(r"c\d+")


class DelimitedSplit(Split):
    delimited = True

    def __init__(self, path: str, expected: Expected) -> None:
        self.name = path
        file = TextFile(path)
        with naming(path), contextlib.closing(file.blocks()) as blocks:
            head = next(blocks, b"").lstrip(b"\r\n")
        if not head.strip():
            raise ValueError(f"{path} is empty")
        if b"\0" in head[:4096]:
            raise ValueError(f"{path} is neither Parquet nor delimited text")
        self._separator, rows = _parse_head(path, head)
        self._header = _has_header(rows, expected)
        self.lacks_labels = False
        names = [cell or f"c{i}" for i, cell in enumerate(rows[0])]
        if not self._header:
            names = self._positional_names(len(names), expected)
        self.types = pa.schema([(name, pa.binary()) for name in names])
        lines = head.count(b"\n") or head.count(b"\r")
        self.rows = round(lines * file.size / file.consumed) - self._header

    def _positional_names(self, count: int, expected: Expected) -> list[str]:
        names = [f"c{i}" for i in range(count)]
        known = expected.names
        if not expected.complete or known != tuple(f"c{i}" for i in range(len(known))):
            return names
        if count == len(known) - len(expected.labels) < len(known):
            self.lacks_labels = True
            return [name for name in known if name not in expected.labels]
        if count != len(known):
            raise ValueError(
                f"{self.name} has no header and {count} columns, where {len(known)} are expected"
            )
        return names

    def _chunks(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        convert = pyarrow.csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(columns, pa.binary())
        )
        done = -1 if self._header else 0
        for block in TextFile(self.name).blocks():
            table = self._parse(block, convert, done)
            yield from table.slice(1 if done < 0 else 0).to_batches()
            done += table.num_rows

    def _parse(self, block: bytes, convert: pyarrow.csv.ConvertOptions, done: int) -> pa.Table:
        bad_rows = []

        def refuse(row: pyarrow.csv.InvalidRow) -> str:
            bad_rows.append(row)
            return "error"

        read = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=self.types.names
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=True, invalid_row_handler=refuse
        )
        try:
            return pyarrow.csv.read_csv(_arrow_copy(block), read, parse, convert)
        except pa.ArrowInvalid:
            if not bad_rows:
                raise
        row = bad_rows[0]
        raise ValueError(
            f"{self.name}, row {done + row.number}: it has {row.actual_columns} cells, "
            f"but the first line has {row.expected_columns}: {row.text[:60]!r}"
        )


def _arrow_copy(block: bytes) -> pa.Buffer:
    """Arrow's threads may be the last to hold the input, and must not need the GIL to free it."""
    buffer = pa.allocate_buffer(len(block))
    memoryview(buffer).cast("B")[:] = block
    return buffer


def _parse_head(path: str, head: bytes) -> tuple[str, list[list[str]]]:
    """The separator that cuts the first rows most evenly, and those rows."""
    text = head.decode(errors="replace")
    parsed = {separator: _first_rows(text, separator) for separator in SEPARATORS}

    def evenness(separator: str) -> tuple[bool, int, int]:
        widths = [len(row) for row in parsed[separator]] or [0]
        return widths[0] > 1, widths.count(widths[0]), widths[0]

    best = max(SEPARATORS, key=evenness)
    if not parsed[best]:
        raise ValueError(f"{path}: its first row cannot be read as delimited text")
    return best, parsed[best]


def _first_rows(text: str, separator: str) -> list[list[str]]:
    rows = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    with contextlib.suppress(csv.Error):
        for row in itertools.islice(filter(None, reader), HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
    return rows


def _has_header(rows: list[list[str]], expected: Expected) -> bool:
    first, rest = rows[0], rows[1:]
    if not set(expected.names).isdisjoint(first):
        return True
    if expected.complete and all(_POSITIONAL.fullmatch(name) for name in expected.names):
        return False
    if len(first) > 2 and first == [str(i) for i in range(len(first))]:
        return True  # what pandas writes for columns with no names
    if any(_NUMBER.fullmatch(cell) for cell in first):
        return False
    return not any(a and a == b for row in rest for a, b in zip(first, row, strict=False))
