"""Formats whose rows name their own columns, and the two that the engine parses itself."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Generator, Iterator

import pyarrow as pa

from ... import _core
from ..._base.messages import listed
from .byte_stream import ByteStream, as_array
from .files import File
from .foreign import most_match
from .options import Expected
from .split import Chunk, DamagedFile, Place, Request, Split, Task, natural_order
from .text_file import TextFile

BLOCK_BYTES = 1 << 20
BLOCK_RECORDS = 4096
# How far the first file is searched for columns.
SEARCHED_BLOCKS = 32

Block = bytes | memoryview
Blocks = Generator[tuple[Block, Place], None, None]


class NamedRows(Split):
    open_ended = True

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self.types = pa.schema([])
        self._searched = 0
        self._any_good = False

    @abstractmethod
    def _blocks(self, request: Request) -> Blocks: ...

    @abstractmethod
    def _parse(self, block: Block, columns: list[str] | None) -> tuple[Chunk, list[str]]:
        """Also returns the names of other columns that it met."""

    def _types_in(self, block: Block) -> pa.Schema:
        chunk, others = self._parse(block, [])
        self._noting(chunk)
        names = sorted({*self.types.names, *others}, key=natural_order)
        return pa.schema((name, pa.null()) for name in names)

    def _noting(self, chunk: Chunk) -> Chunk:
        """Keeps the first row's fault, until a row is found that has none."""
        self._any_good |= bool(chunk.batch)
        for _, cause in chunk.bad_rows[:1]:
            self.fault = self.fault or f"{self.name}, {self.unit} 1: {cause}"
        self.fault = "" if self._any_good else self.fault
        return chunk

    def _search(self, blocks: int) -> None:
        with contextlib.closing(self._blocks(Request(None))) as source:
            for number in range(blocks):
                try:
                    block, _ = next(source, (None, ()))
                except DamagedFile:
                    if not self.types:
                        raise
                    break  # reading reports it, with its row
                if block is not None and number >= self._searched:
                    self.types = self._types_in(block)
        self._searched = max(self._searched, blocks)
        self.__dict__.pop("leaves", None)

    def look_further(self) -> None:
        if self._searched < SEARCHED_BLOCKS:
            self._search(SEARCHED_BLOCKS)

    def raw_tasks(self, request: Request) -> Iterator[Task]:
        roots, known = request.roots, set(self.types.names)
        known.update(roots or ())

        def run(block: Block, place: Place) -> Chunk:
            chunk, others = self._parse(block, roots)
            chunk.place = place
            if roots is not None and (late := [name for name in others if name not in known]):
                known.update(late)
                self.note(f"{self.name}: only later rows have {listed(late)}, which is not read")
            return chunk

        for block, place in self._blocks(request):
            yield functools.partial(run, block, place)


def _chunk_of(parsed: _core.Parsed) -> tuple[Chunk, list[str]]:
    return Chunk(pa.record_batch(parsed), parsed.bad_rows), parsed.other_columns


class RecordSplit(NamedRows):
    """TFRecord."""

    unit = "record"
    unordered = loose_lists = True

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._file = file
        self._search(1)

    def _blocks(self, request: Request) -> Blocks:
        stream, pending = ByteStream(self._file), memoryview(b"")
        offset, records = request.start or (0, 0)
        # Threads take turns in Python for each block, which takes a large one to repay.
        scale = 3 if request.threaded and not self.serial else 1
        for data in stream.pieces(scale * BLOCK_BYTES, offset):
            pending = memoryview(data)
            if not self.rows:
                self.serial |= stream.codec is not None
                count, size, _ = _core.frame_records(as_array(pending), len(pending))
                self.rows = round(
                    count * len(pending) / (size or 1) * self._file.size / stream.consumed
                )
            while pending:
                count, size, damage = _core.frame_records(as_array(pending), BLOCK_RECORDS)
                if count:
                    yield pending[:size], (offset, records)
                pending, offset, records = pending[size:], offset + size, records + count
                if damage:
                    raise DamagedFile(f"{self.name}, record {records + 1}", damage)
                if count < BLOCK_RECORDS:
                    break
            stream.unused = len(pending)
        if pending:
            raise DamagedFile(f"{self.name}, record {records + 1}", "the file is cut off")

    def _parse(self, block: Block, columns: list[str] | None) -> tuple[Chunk, list[str]]:
        return _chunk_of(_core.parse_records(as_array(block), columns))


class LineSplit(NamedRows):
    def __init__(self, text: TextFile) -> None:
        super().__init__(text.file)
        self._text = text
        self.serial |= text.compressed
        self.rows = text.lines
        self.types = self._types_in(self._head())

    def _head(self) -> bytes:
        return self._text.head

    def _blocks(self, request: Request) -> Blocks:
        return self._text.blocks(request.start)


class LibsvmSplit(LineSplit):
    """Also libffm."""

    unordered = loose_lists = True
    aliases = (("c0", "label"),)

    def __init__(self, text: TextFile, lines: list[bytes], expected: Expected) -> None:
        super().__init__(text)
        if self.has("label") or not most_match(rb"\s*[-+]?[01](\.0*)?:[\d.]+\s.*", lines):
            return
        doubt = "its libsvm lines seem to start with label:weight, which is not read"
        if not expected.complete and {"label", "c0"} & set(expected.names):
            raise DamagedFile(self.name, f"{doubt}; write CSV or Parquet, and give --weight")
        if len({line.partition(b":")[0] for line in lines}) > 1:
            self.note(f"{self.name}: {doubt}; that pair is taken for an id and its value")

    def _parse(self, block: Block, columns: list[str] | None) -> tuple[Chunk, list[str]]:
        return _chunk_of(_core.parse_libsvm(as_array(block), columns))
