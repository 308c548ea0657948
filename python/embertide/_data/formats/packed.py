"""HugeCTR's Norm and Raw files, whose records pack numbers and keys without names."""

import contextlib
import dataclasses
import functools
import json
import os
import struct
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from ... import _core
from ..._base.arguments import one_of, whole
from ..._base.text_files import read_text
from .byte_stream import ByteStream, as_array
from .file_list import Metadata
from .files import File
from .split import Chunk, DamagedFile, Place, Request, Split, Task

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 16
LAYOUT_VERSION = 1
MOST_RECORDS = 2**63 - 1
MOST_LABELS, MOST_DENSE, MOST_SLOTS = 1024, 65536, 30_000
# A flag for checksums; the counts of records, labels, dense values and slots; three unused.
NORM_HEADER = struct.Struct("<8q")


@dataclass(frozen=True)
class Layout:
    """The engine's `PackedLayout`."""

    labels: int
    dense: int
    slots: tuple[int, ...]
    key_bytes: int = 4
    float_labels: bool = False
    float_dense: bool = False
    summed: bool = False

    @property
    def names(self) -> list[str]:
        """As HugeCTR's generator has them."""
        others = range(self.labels, self.labels + self.dense + len(self.slots))
        return [*(f"label{i}" for i in range(self.labels)), *(f"C{i}" for i in others)]

    @property
    def record_bytes(self) -> int:
        """Of Raw."""
        return 4 * (self.labels + self.dense) + self.key_bytes * sum(self.slots)

    def parser(self) -> _core.PackedParser:
        return _core.PackedParser(**vars(self))

    def to_json(self) -> str:
        members = {name: each for name, each in vars(self).items() if name != "summed"}
        return json.dumps({"version": LAYOUT_VERSION, **members})

    @classmethod
    def read(cls, path: str) -> Self:
        try:
            return cls._of(**json.loads(read_text(path)))
        except (TypeError, ValueError, RecursionError) as error:
            cause = str(error).replace("Layout._of()", "it").replace("argument", "member")
            raise ValueError(f"{path} is no layout of Raw files: {cause}") from None

    @classmethod
    def _of(
        cls,
        *,
        labels: int,
        dense: int,
        slots: Any,
        key_bytes: int = 4,
        float_labels: bool = False,
        float_dense: bool = False,
        version: int = LAYOUT_VERSION,
    ) -> Self:
        if whole("version", version) > LAYOUT_VERSION:
            raise ValueError(f"it has version {version}, of a newer release")
        one_of("key_bytes", key_bytes, 4, 8)
        one_of("float_labels", float_labels, True, False)
        one_of("float_dense", float_dense, True, False)
        listed = isinstance(slots, list)
        count = whole("slots", len(slots) if listed else slots, 0, MOST_SLOTS)
        return cls(
            whole("labels", labels, 1, MOST_LABELS),
            whole("dense", dense, 0, MOST_DENSE),
            tuple(whole("a slot's keys", n, 1, 2**20) for n in (slots if listed else [1] * count)),
            int(key_bytes),
            bool(float_labels),
            bool(float_dense),
        )


def own_layout_file(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f"_{name}.json")


def layout_file(path: str | os.PathLike[str]) -> str | None:
    """What describes a Raw file, which has no header: its own description, or its folder's."""
    own = own_layout_file(os.fspath(path))
    choices = own, os.path.join(os.path.dirname(own), "_layout.json")
    return next(filter(os.path.isfile, choices), None)


class PackedSplit(Split):
    unit = "record"
    loose_lists = True

    def __init__(
        self, file: File, layout: Layout, origin: str, promised: int | None = None, first: int = 0
    ) -> None:
        """A header promises its records, which start at byte `first`."""
        super().__init__(file)
        self._file, self.layout, self._promised, self._first = file, layout, promised, first
        self._most = MOST_RECORDS
        names, numbers = layout.names, layout.labels + layout.dense
        self.roles = Metadata(
            names[: layout.labels], names[layout.labels : numbers], names[numbers:], [], origin
        )
        head, stream = _head(file)
        self.serial |= stream.codec is not None
        self.rows_exact = promised is not None or stream.codec is None
        size = file.size * len(head) // (stream.consumed or 1) if stream.codec else file.size
        self.rows = size // layout.record_bytes if promised is None else promised
        self.types = pa.record_batch(layout.parser().parse(as_array(head[first:]), names)).schema

    def keep_first(self, rows: int) -> None:
        self._most, self.rows = min(rows, self._most), min(rows, self.rows)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        parser, names = self.layout.parser(), self.layout.names

        def run(block: memoryview, place: Place) -> Chunk:
            parsed = parser.parse(as_array(block), names)
            return Chunk(pa.record_batch(parsed), parsed.bad_rows, place=place)

        # Threads take turns in Python for each block, which takes a large one to repay.
        size = BLOCK_BYTES * (4 if request.threaded else 1)
        for block, place in self._blocks(parser, size, request.start):
            yield functools.partial(run, block, place)

    def _blocks(
        self, parser: _core.PackedParser, block_bytes: int, start: Place
    ) -> Generator[tuple[memoryview, Place], None, None]:
        stream, (offset, records) = ByteStream(self._file), start or (self._first, 0)
        last = min(self._most, MOST_RECORDS if self._promised is None else self._promised)
        for data in stream.pieces(block_bytes, offset):
            count, size, damage = parser.frame(as_array(data), last - records)
            if count:
                yield memoryview(data)[:size], (offset, records)
            offset, records, stream.unused = offset + size, records + count, len(data) - size
            if records == self._most:
                return
            if records == last and stream.unused:
                damage = f"its header promises {last:,} records, but more bytes follow"
            if damage:
                raise DamagedFile(f"{self.name}, record {records + 1}", damage)
        if stream.unused or records < (self._promised or 0):
            raise DamagedFile(f"{self.name}, record {records + 1}", "the file is cut off")


def _head(file: File) -> tuple[bytes, ByteStream]:
    stream = ByteStream(file)
    with contextlib.closing(stream.pieces(HEAD_BYTES)) as pieces:
        return next(pieces, b""), stream


def packed_split(file: File, start: bytes) -> PackedSplit | None:
    """If a file that starts so is Norm, or has the description of a Raw file."""
    if b"\0" in start and file.system is None and (path := layout_file(file.path)):
        return PackedSplit(file, Layout.read(path), os.path.basename(path))
    return norm_split(file) if _norm_header(start) else None


def _norm_header(start: bytes) -> tuple[Layout, int] | None:
    """With the count of records. Keys of 4 bytes stand for those of either size."""
    summed = start[:4] == NORM_HEADER.size.to_bytes(4, "little")
    if len(start) < NORM_HEADER.size + 5 * summed:
        return None
    flag, rows, labels, dense, slots, *unused = NORM_HEADER.unpack_from(start, 4 * summed)
    fits = 0 < labels <= MOST_LABELS and 0 <= dense <= MOST_DENSE and 0 <= slots <= MOST_SLOTS
    if flag not in (0, 1) or rows < 0 or any(unused) or not fits:
        return None
    return Layout(labels, dense, (0,) * slots, 4, True, True, summed), rows


def norm_split(file: File, key_bytes: int = 4) -> PackedSplit:
    """The header does not give the size of keys, so the first records must. A tie keeps this."""
    head, stream = _head(file)
    if not (header := _norm_header(head)):
        raise DamagedFile(file.name, "it does not start with the header of a Norm file")
    layout, rows = header
    first = NORM_HEADER.size + 5 * layout.summed
    if layout.summed and sum(head[4 : first - 1]) % 256 != head[first - 1]:
        raise DamagedFile(file.name, "the checksum of its header does not match")
    body = as_array(head[first:])
    size = file.size * len(head) / stream.consumed if stream.codec else file.size

    def doubt(layout: Layout) -> tuple[float, ...]:
        """The wrong size soon meets a number that is no count, or gives another length of file."""
        count, length, damage = (parser := layout.parser()).frame(body, rows)
        good = count - len(parser.parse(body[:length], layout.names).bad_rows)
        miss = abs(length / count * rows - (size - first)) if count else size
        return (1, -good, -length) if layout.summed or damage or miss > size / 10 else (0, miss)

    choices = [dataclasses.replace(layout, key_bytes=each) for each in (key_bytes, 12 - key_bytes)]
    return PackedSplit(file, min(choices, key=doubt), "its header", rows, first)
