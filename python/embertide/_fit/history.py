"""Writes a run's records as JSON Lines and as TensorBoard events."""

import contextlib
import json
import math
import os
import struct
import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .. import _core
from .._arguments import PathLike
from .._output import replacing

LINES = "history.jsonl"


def finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {name: finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class History:
    """Records of steps after `step` are dropped, since the run is about to take those again.

    A run from step 0 sets the earlier lines aside, under a name with the time.
    """

    def __init__(self, folder: PathLike, step: int) -> None:
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, LINES)
        _drop_after(path, step)
        name = f"events.out.tfevents.{time.time_ns()}.embertide"
        with contextlib.ExitStack() as stack:
            self._lines = stack.enter_context(open(path, "a", encoding="utf-8"))
            self._events = stack.enter_context(open(os.path.join(folder, name), "wb"))
            self._event(0, _field(3, b"brain.Event:2"))
            # A session log whose status is START, which has TensorBoard drop those steps too.
            self._event(step + 1, _field(7, b"\x08\x01"))
            self._files = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def __call__(self, record: dict[str, Any]) -> None:
        print(json.dumps(finite(record)), file=self._lines, flush=True)
        values = (
            _field(1, _field(1, tag.encode()) + b"\x15" + np.float32(value).tobytes())
            for tag, value in _scalars(record["event"], record)
        )
        self._event(record["total_step"], _field(5, b"".join(values)))

    def _event(self, step: int, content: bytes) -> None:
        """An Event has the wall time, the step and one more field. The file is a TFRecord."""
        data = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(step) + content
        for part in (struct.pack("<Q", len(data)), data):
            self._events.write(
                part + struct.pack("<I", _core.masked_crc(np.frombuffer(part, np.uint8)))
            )
        self._events.flush()


def _drop_after(path: str, step: int) -> None:
    if not os.path.exists(path):
        return
    with open(path, "rb") as old, replacing(path) as draft, open(draft, "wb") as new:
        for line in old:
            # A kill may have cut the last line short.
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if line.endswith(b"\n") and json.loads(line)["total_step"] <= step:
                    new.write(line)
        if step == 0 and old.tell():
            os.replace(path, f"{path.removesuffix('.jsonl')}.{time.time_ns()}.jsonl")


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
