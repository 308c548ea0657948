"""TensorBoard's event files."""

import struct
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from .. import _core


class Events:
    """TensorBoard drops the events after `step` that earlier files hold."""

    def __init__(self, file: BinaryIO, step: int) -> None:
        self._file = file
        self._event(0, _field(3, b"brain.Event:2"))
        self._event(step + 1, _field(7, b"\x08\x01"))  # a session log whose status is START

    def add(self, record: dict[str, Any]) -> None:
        values = (
            _field(1, _field(1, tag.encode()) + b"\x15" + np.float32(value).tobytes())
            for tag, value in _scalars(record["event"], record)
        )
        self._event(record["total_step"], _field(5, b"".join(values)))

    def _event(self, step: int, content: bytes) -> None:
        """An Event has the wall time, the step and one more field. The file is a TFRecord."""
        data = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(step) + content
        for part in (struct.pack("<Q", len(data)), data):
            self._file.write(
                part + struct.pack("<I", _core.masked_crc(np.frombuffer(part, np.uint8)))
            )
        self._file.flush()


def _scalars(prefix: str, record: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _scalars(
                prefix if name == "labels" and "event" in record else f"{prefix}/{name}", value
            )
        elif isinstance(value, float):
            yield f"{prefix}/{name}", value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content
