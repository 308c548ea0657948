"""Writes a run's records as JSON Lines and as TensorBoard events."""

import contextlib
import json
import math
import os
import time
from typing import Any, Self

from ..._base.arguments import PathLike
from ..._base.output import replacing, writing

LINES = "history.jsonl"
FLUSH_SECONDS = 2.0


def finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {name: finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class History:
    """Records of steps after `step` are dropped, since the run is about to take those again.
    It may give those of `step` itself again too, and only the ones that are missing are written.

    A run from step 0 sets the earlier lines aside, under a name with the time.
    """

    def __init__(self, folder: PathLike, step: int) -> None:
        from .events import EventFile  # which is slow to import

        os.makedirs(folder, exist_ok=True)
        self._path = path = os.path.join(folder, LINES)
        self._written = {(event, step) for event in _drop_after(path, step)}
        self._flushed = time.monotonic()
        with contextlib.ExitStack() as stack:
            self._lines = stack.enter_context(open(path, "a", encoding="utf-8"))
            self._events = stack.enter_context(contextlib.closing(EventFile(folder, step)))
            self._files = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with writing(self._path):
            self._files.close()

    def __call__(self, record: dict[str, Any]) -> None:
        if (record["event"], record["total_step"]) in self._written:
            return
        with writing(self._path):
            print(json.dumps(finite(record)), file=self._lines, flush=True)
        self._events.add(record)
        if record["event"] != "train" or time.monotonic() > self._flushed + FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """A checkpoint must not reach the disk before the records of its steps."""
        with writing(self._path):
            os.fsync(self._lines.fileno())
        self._events.flush()
        self._flushed = time.monotonic()


def _drop_after(path: str, step: int) -> set[str]:
    """Returns the events that `step` has."""
    events: set[str] = set()
    if not os.path.exists(path):
        return events
    with open(path, "rb") as old, replacing(path) as draft, open(draft, "wb") as new:
        for line in old:
            # A kill may have cut the last line short.
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if line.endswith(b"\n") and (record := json.loads(line))["total_step"] <= step:
                    new.write(line)
                    events |= {record["event"]} if record["total_step"] == step else set()
        if step == 0 and old.tell():
            os.replace(path, f"{path.removesuffix('.jsonl')}.{time.time_ns()}.jsonl")
    return events
