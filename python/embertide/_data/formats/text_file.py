"""A text file as blocks of whole lines in UTF-8, whatever its encoding."""

import codecs
import contextlib
import json
from collections.abc import Generator, Iterator
from typing import TypeAlias

from .byte_stream import SNIFFED_BYTES, ByteStream
from .files import File
from .split import DamagedFile, Place

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 15
MAX_ROW_BYTES = 16 << 20
TOO_LONG = "a row is beyond the limit of 16 MiB"

# UTF-8, and the place of its first byte. That is how many bytes of decoded text lie before it, from
# an offset in the file; the offset; whether a line starts there; and the decoder's state.
Text: TypeAlias = tuple[bytes, Place]


def further(place: Place, count: int) -> Place:
    """The place so many bytes into a piece of text."""
    return (place[0] + count, *place[1:]) if place else ()


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Stored tables hold the keys of these letters, so this can never change."""
    assert isinstance(error, UnicodeDecodeError)
    letter = error.object[error.start : error.start + 1]
    return letter.decode("cp1252", "ignore") or letter.decode("latin-1"), error.start + 1


codecs.register_error("embertide.windows", _as_windows_text)


class TextFile:
    def __init__(self, file: File, encoding: str | None) -> None:
        self.file = file
        self._encoding = encoding
        stream = ByteStream(file)
        self.head = b""  # whole lines, unless there is only one
        with contextlib.closing(self._pieces(stream)) as pieces:
            while not self._has_head() and (piece := self._next_of_head(pieces)):
                self.head += piece
        self.compressed = stream.codec is not None
        lines = self.head.count(b"\n") or self.head.count(b"\r")
        heads = file.size / max(stream.consumed, 1)
        self.lines, self.size = round(lines * heads), round(len(self.head) * heads)  # estimates
        if self._has_head():
            self.head = self.head[: _end_of_lines(self.head) or None]
        self.head = self.head.rstrip(b"\x1a")

    def _has_head(self) -> bool:
        enough = _end_of_lines(self.head) >= HEAD_BYTES and not self.head.isspace()
        return enough or len(self.head) > MAX_ROW_BYTES

    def _next_of_head(self, pieces: Iterator[Text]) -> bytes:
        try:
            return next((piece for piece, _ in pieces if piece), b"")
        except DamagedFile:
            if not self.head:
                raise
            return b""  # reading reports it, with its row

    def blocks(self, start: Place = ()) -> Generator[Text, None, None]:
        pieces = self.pieces(start)
        pending, place = next(pieces, (b"", ())) if start else (b"", ())
        for piece, origin in pieces:
            if cut := _end_of_lines(piece):
                yield b"".join((pending, memoryview(piece)[:cut])), place
                pending, place = b"", further(origin, cut)
            pending += piece[cut:]
            if len(pending) > MAX_ROW_BYTES:
                raise DamagedFile(self.file.name, TOO_LONG)
        if pending.strip(b"\x1a"):
            yield pending + b"\n", place

    def pieces(self, start: Place = ()) -> Generator[Text, None, None]:
        """Whole characters, cut anywhere else, and at the same places from any `start`."""
        unwanted = start[0] if start else 0
        for piece, origin in self._pieces(ByteStream(self.file), start):
            if unwanted <= len(piece):
                yield piece[unwanted:], further(origin, unwanted)
            unwanted = max(unwanted - len(piece), 0)

    def _pieces(self, stream: ByteStream, start: Place = ()) -> Generator[Text, None, None]:
        decoder = None
        _, offset, new_line, flag, *undecoded = start or (0, 0, 1, 0)
        for data in stream.pieces(BLOCK_BYTES, offset):
            if decoder is None:
                first = next(ByteStream(self.file).pieces(SNIFFED_BYTES)) if offset else data
                encoding = self._encoding or json.detect_encoding(first).removesuffix("-sig")
                decoder = codecs.getincrementaldecoder(encoding)()
                if offset:
                    decoder.setstate((bytes(undecoded), flag))
            held, flag = decoder.getstate()
            origin, offset = (0, offset, int(new_line), flag, *held), offset + len(data)
            if encoding == "utf-8" and data.isascii() and not held:
                new_line = data.endswith(b"\n")
                yield data, origin
            elif text := self._decoded(decoder, encoding, data):
                # Files that were joined each bring their byte order mark.
                if "\ufeff" in text:
                    text = ((" \n"[new_line]) + text).replace("\n\ufeff", "\n")[1:]
                new_line = text.endswith("\n") if text else new_line
                yield text.encode(errors="replace"), origin
        if decoder:
            yield self._decoded(decoder, encoding, b"").encode(), ()

    def _decoded(self, decoder: codecs.IncrementalDecoder, encoding: str, data: bytes) -> str:
        try:
            return decoder.decode(data, final=not data)
        except UnicodeError as error:
            if self._encoding or encoding != "utf-8":
                shown = b""
                if isinstance(error, UnicodeDecodeError):
                    shown = error.object[max(error.start - 20, 0) : error.end + 20]
                cause = f"it is not text in {encoding}, at {shown!r}; give the right --encoding"
                raise DamagedFile(self.file.name, cause) from None
        self.file.note(
            f"{self.file.name} has text that is not UTF-8, read as Windows-1252; "
            "--encoding names another"
        )
        decoder.errors = "embertide.windows"
        return decoder.decode(data, final=not data)


def _end_of_lines(data: bytes) -> int:
    return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
