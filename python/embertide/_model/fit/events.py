"""TensorBoard's event files."""

import os
import time
from collections.abc import Iterator
from typing import Any

from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event

from ..._base.arguments import PathLike, absolute
from ..._base.output import writing


class EventFile:
    """TensorBoard drops the events after `step` that earlier files hold.

    A `SummaryWriter` would not do: its flush leaves events in a queue, where a kill loses them.
    """

    def __init__(self, folder: PathLike, step: int) -> None:
        name = f"events.out.tfevents.{time.time_ns()}.embertide"
        self._file = RecordWriter(path := os.path.join(absolute(folder), name))
        self.flush, self.close, self._append = (
            writing(path)(call) for call in (self._file.flush, self._file.close, self._file.write)
        )
        self._write(file_version="brain.Event:2")
        self._write(step=step + 1, session_log={"status": "START"})

    def add(self, record: dict[str, Any]) -> None:
        values = [{"tag": tag, "simple_value": v} for tag, v in _scalars(record["event"], record)]
        self._write(step=record["total_step"], summary={"value": values})

    def _write(self, **fields: Any) -> None:
        self._append(Event(wall_time=time.time(), **fields).SerializeToString())


def _scalars(prefix: str, record: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _scalars(
                prefix if name == "labels" and "event" in record else f"{prefix}/{name}", value
            )
        elif isinstance(value, float):
            yield f"{prefix}/{name}", value
