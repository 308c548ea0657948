"""A text file as blocks of whole lines in UTF-8, whatever its compression and encoding."""

import codecs
import lzma
import os
import re
from collections.abc import Generator, Iterator

import pyarrow as pa

BLOCK_BYTES = 1 << 20
MAX_ROW_BYTES = 16 << 20

_COMPRESSION = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY&SY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
}


class TextFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.size = os.path.getsize(path)
        self.consumed = 0  # bytes of the file, as stored, behind the blocks read so far

    def blocks(self) -> Generator[bytes, None, None]:
        pending = b""
        for data in self._utf8():
            pending += data
            cut = _last_row_end(pending)
            if cut:
                yield pending[:cut]
                pending = pending[cut:]
            if len(pending) > MAX_ROW_BYTES:
                raise ValueError(f"{self.path} has a row beyond the limit of 16 MiB")
        if pending:
            yield pending + b"\n"

    def _utf8(self) -> Iterator[bytes]:
        decoder = None
        for number, data in enumerate(self._decompressed()):
            if number == 0 and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                decoder = codecs.getincrementaldecoder("utf-16")()
            if decoder:
                yield decoder.decode(data).encode()
            else:
                yield data.removeprefix(codecs.BOM_UTF8) if number == 0 else data

    def _decompressed(self) -> Iterator[bytes]:
        with pa.OSFile(self.path) as raw:
            start = raw.read(16)
            raw.seek(0)
            if start.startswith(b"PK\x03\x04"):
                raise ValueError(f"{self.path} is a zip archive or a spreadsheet; save it as CSV")
            codec = next((name for m, name in _COMPRESSION.items() if re.match(m, start)), None)
            try:
                with lzma.open(raw) if codec == "xz" else pa.input_stream(raw, codec) as stream:
                    while data := stream.read(BLOCK_BYTES):
                        self.consumed = raw.tell()
                        yield data
            except lzma.LZMAError as error:
                raise OSError(str(error)) from None


def _last_row_end(data: bytes) -> int:
    """The position after the last line break that is outside quotes, or 0 if there is no break."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(newline) + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    while quotes % 2 and end:
        earlier = data.rfind(newline, 0, end - 1) + 1
        quotes -= data.count(b'"', earlier, end)
        end = earlier
    # A quote that never closes is an ordinary character, as in a size in inches.
    return end or last
