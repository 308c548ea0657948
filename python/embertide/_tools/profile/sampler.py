"""Finds what a Python loop is doing, by looking at its stack from another thread."""

import dis
import functools
import inspect
import sys
import threading
import time
from types import CodeType, FrameType

import numpy as np
from numpy.typing import NDArray

from ... import _core
from .recording import MOST_SPANS, Recording
from .timeline import NAMES

PERIOD_SECONDS = 0.003
# Python's own 5 ms would put off most looks until the loop next lets go of the GIL.
_SWITCH_SECONDS = 1e-4
_FOR_ITER = dis.opmap["FOR_ITER"]
# Parts of file names. Within a loader all is input; otherwise the innermost match counts.
_FILES = {
    "input": (
        *("/torch/utils/data/", "/tensorflow/python/data/", "/tensorflow/python/distribute/input"),
        *("/keras/src/trainers/data_adapters/", "/embertide/_data/", "/embertide/torch/_loader"),
    ),
    "lookup": ("/torch/nn/modules/sparse.py", "/keras/src/layers/core/embedding.py"),
    "update": ("/torch/optim/sparse_adam.py", "/torch/optim/_functional.py"),
    "communication": ("/torch/distributed/", "/embertide/_dist/engines.py"),
    "forward": ("/torch/nn/modules/module.py:_call_impl", "/keras/src/layers/layer.py:__call__"),
    "backward": ("/torch/autograd/graph.py", "/tensorflow/python/eager/backprop.py:gradient"),
    "weights": ("/torch/optim/", "/keras/src/optimizers/"),
    "compute": (
        "/tensorflow/python/eager/polymorphic_function/",
        "/embertide/_model/fit/",
        "/embertide/_model/scoring.py",
    ),
}


@functools.lru_cache(4096)
def _known_stage(code: CodeType) -> str | None:
    place = f"{code.co_filename}:{code.co_name}"
    return next((name for name, parts in _FILES.items() if any(p in place for p in parts)), None)


def _waits_for_an_item(frame: FrameType) -> bool:
    code = frame.f_code
    generator = code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"
    return bool(generator) or code.co_name == "__next__" or code.co_code[frame.f_lasti] == _FOR_ITER


def stage_of(frame: FrameType | None, outer: FrameType | None) -> str:
    """Of a stack, without `outer` and its callers."""
    frames = []
    while frame is not None and frame is not outer:
        frames.append(frame)
        frame = frame.f_back
    known = [name for each in frames if (name := _known_stage(each.f_code))]
    if "input" in known or (not known and any(map(_waits_for_an_item, frames))):
        return "input"
    return known[0] if known else "compute"


class Sampler:
    """Watches the calling thread, until it is stopped or the trace is full."""

    def __init__(self, recording: Recording, outer: FrameType | None) -> None:
        self._recording, self._outer, self._watched = recording, outer, threading.get_ident()
        self._changes = [(NAMES.index("compute"), recording.begin)]
        self.gave_up_at: int | None = None
        self._stop = threading.Event()
        self._switch_seconds = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_seconds, _SWITCH_SECONDS))
        self._thread = threading.Thread(target=self._run, name="embertide-profile", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        last = self._recording.begin
        while not self._stop.wait(PERIOD_SECONDS):
            name = stage_of(sys._current_frames().get(self._watched), self._outer)  # noqa: SLF001
            now = time.monotonic_ns()
            if NAMES.index(name) != self._changes[-1][0]:
                self._changes.append((NAMES.index(name), (last + now) // 2))
            last = now
            self._recording.poll()
            if len(self._changes) >= MOST_SPANS // 4 or not _core.tracing():
                self.gave_up_at = now
                return

    def stop(self) -> NDArray[np.int64]:
        """Spans, as the engine gives them."""
        self._stop.set()
        self._thread.join()
        sys.setswitchinterval(self._switch_seconds)
        changes = np.array(self._changes, np.int64)
        return np.column_stack([changes, np.append(changes[1:, 1], time.monotonic_ns())])
