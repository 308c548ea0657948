"""A text file as blocks of whole lines in UTF-8, whatever its encoding."""

import codecs
import contextlib
import re
from collections.abc import Generator, Iterator

from ..files import File
from ..split import DamagedFile, naming
from .byte_stream import ByteStream

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 15
MAX_ROW_BYTES = 16 << 20

_WIDE_ENCODINGS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"([\t-~]\0){4}": "utf-16-le",
    rb"(\0[\t-~]){4}": "utf-16-be",
}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    letter = error.object[error.start : error.start + 1]
    return letter.decode("cp1252", "ignore") or letter.decode("latin-1"), error.start + 1


codecs.register_error("embertide.windows", _as_windows_text)


class TextFile:
    def __init__(self, file: File) -> None:
        self.file = file
        self.quoted = False  # whether a line break between double quotes is part of a row
        stream = ByteStream(file)
        self.head = b""
        with contextlib.closing(self._blocks(stream)) as blocks:
            while not self._has_head() and (block := self._next_of_head(blocks)):
                self.head += block
        self.compressed = stream.codec is not None
        lines = self.head.count(b"\n") or self.head.count(b"\r")
        self.lines = round(lines * file.size / max(stream.consumed, 1))  # an estimate

    def _has_head(self) -> bool:
        return len(self.head) >= (MAX_ROW_BYTES if self.head.isspace() else HEAD_BYTES)

    def _next_of_head(self, blocks: Iterator[bytes]) -> bytes:
        try:
            return next(blocks, b"")
        except DamagedFile:
            if not self.head:
                raise
            return b""  # reading reports it, with its row

    def blocks(self) -> Generator[bytes, None, None]:
        return self._blocks(ByteStream(self.file))

    def _blocks(self, stream: ByteStream) -> Generator[bytes, None, None]:
        pending = b""
        for data in self._unwidened(stream):
            pending += data
            if cut := self._last_row_end(pending):
                yield self._valid(pending[:cut])
                pending = pending[cut:]
            if len(pending) > MAX_ROW_BYTES:
                raise DamagedFile(self.file.name, "a row is beyond the limit of 16 MiB")
        if pending.strip(b"\x1a"):
            yield self._valid(pending + b"\n")

    def _unwidened(self, stream: ByteStream) -> Iterator[bytes]:
        decoder = None
        with naming(self.file.name):
            for number, data in enumerate(stream.pieces(BLOCK_BYTES)):
                if number == 0:
                    for start, name in _WIDE_ENCODINGS.items():
                        if decoder is None and re.match(start, data):
                            decoder = codecs.getincrementaldecoder(name)()
                    data = data.removeprefix(codecs.BOM_UTF8)
                yield decoder.decode(data).encode() if decoder else data
            if decoder:
                decoder.decode(b"", final=True)

    def _valid(self, block: bytes) -> bytes:
        try:
            if not block.isascii() and b"\0" not in block:
                block.decode()
        except UnicodeDecodeError:
            self.file.note(f"{self.file.name} has text that is not UTF-8, read as Windows-1252")
            return block.decode(errors="embertide.windows").encode()
        return block

    def _last_row_end(self, data: bytes) -> int:
        """The position after the last line break that ends a row, or 0 if there is no break."""
        newline = b"\n" if b"\n" in data else b"\r"
        last = end = data.rfind(newline) + 1
        quotes = data.count(b'"', 0, end) if self.quoted and b'"' in data else 0
        while quotes % 2 and end:
            earlier = data.rfind(newline, 0, end - 1) + 1
            quotes -= data.count(b'"', earlier, end)
            end = earlier
        # A quote that never closes is an ordinary character, as in a size in inches.
        return end or last
