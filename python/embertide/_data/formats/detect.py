"""Tells a file's format from its content."""

import contextlib
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa

from ..files import File
from ..split import DamagedFile, Request, Split, Task, naming
from .byte_stream import ByteStream, starts_a_record
from .columnar import ArrowFileSplit, OrcSplit, ParquetSplit
from .delimited import DelimitedSplit
from .dialect import Expected, TextOptions
from .json_lines import JsonLinesSplit
from .named_rows import LibsvmSplit, RecordSplit
from .text_file import MAX_ROW_BYTES, TextFile

_JSON_LINE = re.compile(rb'\s*\{".*\}\s*')
_LIBSVM_LINE = re.compile(rb"\s*([-+.\deE]+\s+)?(?:[^\s:,;|]+:[^\s,;|]*[\d.]\s*?(?:\s+|$))++(#.*)?")


class NoRows(Split):
    """An empty file, or one that is too damaged to open."""

    types = pa.schema([])
    rows_exact = True

    def __init__(self, file: File, damage: DamagedFile | None = None) -> None:
        super().__init__(file)
        self.damage = damage

    def locate(self, columns: object) -> list[pa.Scalar]:
        return []

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        if self.damage:
            raise self.damage
        yield from ()


def open_split(file: File, expected: Expected, options: TextOptions) -> Split:
    if file.size == 0:
        return NoRows(file)
    with naming(file.name), file.open() as raw:
        start = raw.read(16)
    # A header may start with the same letters, but then it goes on as text.
    binary = re.search(rb"[\0-\x08\x0e-\x1f]", start)
    if (start.startswith(b"PAR1") and binary) or file.name.endswith(".parquet"):
        return ParquetSplit(file)
    if (start.startswith(b"ORC") and (binary or not start.isascii())) or file.name.endswith(".orc"):
        return OrcSplit(file)
    if start.startswith(b"ARROW1\0\0"):
        return ArrowFileSplit(file)
    with contextlib.closing(ByteStream(file).pieces(12)) as pieces:
        start = next(pieces, b"")
    if starts_a_record(start) or (re.search(r"\.tfrecords?\b", file.name) and b"\0" in start):
        return RecordSplit(file)
    text = TextFile(file)
    split = _text_split(text, expected, options)
    text.head = b""  # a source may have many thousands of files
    return split


def _text_split(text: TextFile, expected: Expected, options: TextOptions) -> Split:
    file = text.file
    if not text.head.strip() and len(text.head) < MAX_ROW_BYTES:
        return NoRows(file)
    if b"\0" in text.head[:4096]:
        raise DamagedFile(file.name, "it is not Parquet, ORC, Arrow, TFRecord or text")
    if options.separator is None:
        lines = _first_lines(text.head)
        if re.match(rb'\s*\{[ \t]*["}]', text.head) or _most_match(_JSON_LINE, lines):
            return JsonLinesSplit(text)
        if re.match(rb'\s*(\[\s*[{\[]|\{\s*")', text.head):
            raise DamagedFile(file.name, "it is one JSON document, not an object on each line")
        # A label alone is a row with no features, and tells nothing.
        if _most_match(_LIBSVM_LINE, [line for line in lines if re.search(rb"\S\s+\S|:", line)]):
            return LibsvmSplit(text)
    text.quoted = True
    return DelimitedSplit(text, expected, options)


def _first_lines(head: bytes) -> list[bytes]:
    lines = (line for line in head[:200_000].splitlines() if line.strip() and line[:1] != b"#")
    return list(itertools.islice(lines, 50))


def _most_match(pattern: re.Pattern[bytes], lines: list[bytes]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines)
