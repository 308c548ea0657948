"""Writes a run's records as JSON Lines and as TensorBoard events."""

import contextlib
import json
import math
import os
import time
from typing import Any, Self

from .._arguments import PathLike
from .._output import replacing
from .events import Events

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
            self._events = Events(stack.enter_context(open(os.path.join(folder, name), "wb")), step)
            self._files = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def __call__(self, record: dict[str, Any]) -> None:
        print(json.dumps(finite(record)), file=self._lines, flush=True)
        self._events.add(record)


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
