"""A file's bytes, whatever its compression."""

import contextlib
import lzma
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip_lib
from numpy.typing import NDArray

from ... import _core
from .files import File
from .split import DamagedFile, naming

SNIFFED_BYTES = 1024

_SIGNATURES = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY&SY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
    rb"PK\x03\x04": "zip",
}
_BAD_DATA: Any = (lzma.LZMAError, zipfile.BadZipFile, zlib.error, igzip_lib.IsalError)


def as_array(data: bytes | memoryview) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def starts_a_record(start: bytes) -> bool:
    """Whether these bytes begin with a TFRecord's header."""
    return len(start) >= 12 and "checksum" not in _core.frame_records(as_array(start[:12]), 1)[2]


def _codec(start: bytes) -> str | None:
    # A record's length may look like any signature.
    if starts_a_record(start):
        return None
    for signature, name in _SIGNATURES.items():
        if re.match(signature, start):
            return name
    # zlib has no signature, only a check of two bytes that text may pass.
    inflater = zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        if (inflater.decompress(start) and len(start) == SNIFFED_BYTES) or inflater.eof:
            return "zlib"
    return None


def zip_members(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]


class ByteStream:
    def __init__(self, file: File) -> None:
        self._file = file
        self.codec: str | None = None  # known once reading has begun
        self.consumed = 0  # bytes of the file, as stored, behind the pieces read so far
        self.unused = 0  # how many of a piece's last bytes the next one is to repeat

    def pieces(self, size: int, start: int = 0) -> Generator[bytes, None, None]:
        """Each has at most `size` new bytes. They end at the same places from any `start`."""
        # Once glibc has freed this much, it reuses the pieces' memory and does not map it anew.
        bytes(4 * size)
        with naming(self._file.name), self._file.open() as raw:
            self.codec = _codec(raw.read(SNIFFED_BYTES))
            unwanted = start if self.codec else start % size
            raw.seek(start - unwanted)
            if self.codec is None and self._file.system is None:
                yield from self._local(raw, size, start)
                return
            read, piece = self._inflated if self.codec in ("gzip", "zlib") else self._read, b""
            try:
                for data in read(raw, size):
                    if unwanted < len(data):
                        piece = piece[len(piece) - self.unused :] + data[unwanted:]
                        yield piece
                    unwanted = max(unwanted - len(data), 0)
            except _BAD_DATA as error:
                raise DamagedFile(
                    self._file.name, f"its {self.codec} data is bad: {error}"
                ) from None

    def _local(self, raw: pa.NativeFile, size: int, start: int) -> Iterator[bytes]:
        """Reading a few bytes again saves copying all the others to join them."""
        self.consumed = start
        while True:
            first, wanted = self.consumed - self.unused, size - self.consumed % size
            data = raw.read_at(self.unused + wanted, first)
            if len(data) <= self.unused:
                return
            self.consumed = first + len(data)
            yield data

    def _read(self, raw: pa.NativeFile, size: int) -> Iterator[bytes]:
        with self._opened(raw) as stream:
            while data := stream.read(size):
                self.consumed = raw.tell()
                yield data

    def _inflated(self, raw: pa.NativeFile, size: int) -> Iterator[bytes]:
        """ISA-L inflates nearly twice as fast as the zlib in pyarrow."""
        kind = igzip_lib.DECOMP_GZIP if self.codec == "gzip" else igzip_lib.DECOMP_ZLIB
        step = max(size // 2, 4096)
        # The first piece takes all of a short read, which makes `consumed` exact for it.
        stored = raw.read(step // 16)
        while stored:
            member = igzip_lib.IgzipDecompressor(kind)
            while not member.eof:
                if member.needs_input and not stored:
                    stored = raw.read(step)
                data = member.decompress(stored, size)
                if not (data or stored or member.eof) and raw.tell() >= raw.size():
                    raise DamagedFile(self._file.name, "the file is cut off")
                self.consumed, stored = raw.tell(), b""
                if data:
                    yield data
            stored = member.unused_data or raw.read(step)
            # Tapes and some archivers pad a file with zeros.
            while stored.startswith(b"\0"):
                stored = stored.lstrip(b"\0") or raw.read(step)

    def _opened(self, raw: pa.NativeFile) -> Any:
        if self.codec is None:
            return contextlib.nullcontext(raw)
        if self.codec != "zip":
            return lzma.open(raw) if self.codec == "xz" else pa.input_stream(raw, self.codec)
        archive = zipfile.ZipFile(raw)
        return archive.open(zip_members(archive)[0])
