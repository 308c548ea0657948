"""Tells a file's format from its content."""

import contextlib
import itertools
import json
import re
import zipfile
from collections.abc import Iterator

import pyarrow as pa

from . import foreign
from .avro import AvroSplit
from .byte_stream import ByteStream, starts_a_record, zip_members
from .columnar import ArrowFileSplit, OrcSplit, ParquetSplit
from .delimited import DelimitedSplit
from .delta import DeltaFile, DeltaSplit
from .files import File
from .json_lines import JsonArraySplit, JsonLinesSplit, check_not_columns
from .named_rows import LibsvmSplit, RecordSplit
from .options import Expected, TextOptions
from .packed import packed_split
from .sheets import sheet_split
from .split import DamagedFile, Request, Split, Task, naming
from .text_file import MAX_ROW_BYTES, TextFile

START_BYTES = 4096

_JSON_LINE = rb'\s*\{".*\}\s*'
_PAIRS = rb"\s*([-+.\deE]+\s+)?(?!.*::)(?:[^\s:,;|]+:[^\s,;|]*%s\s*?(?:\s+|$))++(#.*)?"
# Words for values are a mistake in libsvm, unless no value is a number. Then they are cells.
_LIBSVM_LINE = _PAIRS % rb"[\d.]" + rb"|(?=.*\s\d+:[-.\d]+(\s|$))" + _PAIRS % rb"[^\s,;|]"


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
    if isinstance(file, DeltaFile):
        return DeltaSplit(file)
    if file.size == 0:
        return NoRows(file)
    with naming(file.name), file.open() as raw:
        start = raw.read(16)
    if split := _seekable_split(file, start, expected, options):
        return split
    start = _first_bytes(file)
    if starts_a_record(start):
        return RecordSplit(file)
    if packed := packed_split(file, start):
        return packed
    if what := foreign.by_signature(start):
        raise DamagedFile(file.name, what)
    # Each of these then says how it is damaged.
    if file.name.endswith((".parquet", ".orc")):
        return OrcSplit(file) if file.name.endswith(".orc") else ParquetSplit(file)
    if re.search(r"\.tfrecords?\b", file.name) and b"\0" in start[:12]:
        return RecordSplit(file)
    if _is_binary(start, options.encoding):
        cause = "it has NUL bytes, and is not Parquet, ORC, Arrow, Avro, TFRecord or text"
        raise DamagedFile(file.name, f"{cause}; HugeCTR's Raw needs a _layout.json beside it")
    text = TextFile(file, options.encoding)
    split = _text_split(text, expected, options)
    text.head = b""  # a source may have many thousands of files
    return split


def _seekable_split(
    file: File, start: bytes, expected: Expected, options: TextOptions
) -> Split | None:
    """The formats that cannot be read from a compressed stream."""
    # A header may start with the same letters, but then it goes on as text.
    binary = re.search(rb"[\0-\x08\x0e-\x1f]", start)
    if start.startswith(b"PAR1") and binary:
        return ParquetSplit(file)
    if start.startswith(b"ORC") and (binary or not start.isascii()):
        return OrcSplit(file)
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return ArrowFileSplit(file)
    if start.startswith(b"Obj\x01") and re.search(rb"[\0\x02-\x08\x0e-\x1f]", start):
        return AvroSplit(file)
    is_workbook = start.startswith(b"\xd0\xcf\x11\xe0")
    if start.startswith(b"PK\x03\x04") and not starts_a_record(start):
        with naming(file.name, zipfile.BadZipFile), file.open() as raw:
            names = zip_members(zipfile.ZipFile(raw))
        is_workbook = "xl/workbook.xml" in names
        if not is_workbook and (what := foreign.by_members(names)):
            raise DamagedFile(file.name, what)
    return (sheet_split(file, expected, options) or NoRows(file)) if is_workbook else None


def _first_bytes(file: File) -> bytes:
    with contextlib.closing(ByteStream(file).pieces(START_BYTES)) as pieces:
        try:
            return next(pieces, b"")
        except DamagedFile:
            return b""  # opening it as text reports that


def _is_binary(start: bytes, encoding: str | None) -> bool:
    """Text may have a NUL, but few other characters that cannot be printed."""
    text = start.decode(encoding or json.detect_encoding(start), "replace")
    odd = (not (each.isprintable() or each.isspace() or each in "\x01\ufeff") for each in text)
    return b"\0" in start and sum(odd) > len(text) / 20


def _text_split(text: TextFile, expected: Expected, options: TextOptions) -> Split:
    head = text.head
    if re.fullmatch(rb"\s*(\[\s*\]\s*)?", head) and len(head) < MAX_ROW_BYTES:
        return NoRows(text.file)
    if options.separator is None:
        lines = _first_lines(head)
        check_not_columns(text, expected)
        if re.match(rb'\s*(\[\s*(\{\s*["}]|\[)|\{[ \t]*[\r\n]\s*")', head):
            return JsonArraySplit(text)
        if re.match(rb'\s*\{[ \t]*["}]', head) or foreign.most_match(_JSON_LINE, lines):
            return JsonLinesSplit(text)
        if what := foreign.by_lines(lines):
            raise DamagedFile(text.file.name, what)
        # A label alone is a row with no features, and tells nothing.
        telling = [line for line in lines if re.search(rb"\S\s+\S|:", line)]
        if foreign.most_match(_LIBSVM_LINE, telling):
            return LibsvmSplit(text, lines, expected)
    return DelimitedSplit(text, expected, options)


def _first_lines(head: bytes) -> list[bytes]:
    lines = (line for line in head[:200_000].splitlines() if line.strip() and line[:1] != b"#")
    return list(itertools.islice(lines, 50))
