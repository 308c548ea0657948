"""The raw material of a profile: the engine's spans and counts, and gauges over time."""

import contextlib
import time
import weakref
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._tables.link import Link

MOST_SPANS = 2_000_000
MOST_GAUGES = 2000
_HITS = ("memory_hits", "disk_hits", "fetched_ahead", "device_hits", "device_misses")


@dataclass(frozen=True)
class Gauge:
    time: int
    resident: int
    gpus: list[tuple[float, int]]


class _Gpus:
    """What NVIDIA's driver says of them, where there is one."""

    def __init__(self) -> None:
        import pynvml

        self._nvml, self._cards = pynvml, []
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
            self._cards = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(count)]

    def read(self) -> list[tuple[float, int]]:
        """For each, the share of recent time in which a kernel ran, and the bytes in use."""
        try:
            return [
                (
                    self._nvml.nvmlDeviceGetUtilizationRates(card).gpu / 100,
                    self._nvml.nvmlDeviceGetMemoryInfo(card).used,
                )
                for card in self._cards
            ]
        except self._nvml.NVMLError:
            return []

    def close(self) -> None:
        if self._cards:
            self._nvml.nvmlShutdown()


def open_stores() -> list[Link]:
    return [link for link in list(Link.alive) if hasattr(link, "core")]


class Recording:
    """It starts when it is made. Times are nanoseconds of the monotonic clock."""

    spans: NDArray[np.int64]
    end: int

    def __init__(self) -> None:
        self._stats = weakref.WeakKeyDictionary({link: link.stats() for link in open_stores()})
        self._tallied = _core.tallied()
        self._gpus = _Gpus()
        self._gauge_gap = 100_000_000
        self.gauges: list[Gauge] = []
        self.counts: Counter[str] = Counter()
        _core.start_trace(MOST_SPANS)
        self._read_gauges()
        self.begin = time.monotonic_ns()

    def _read_gauges(self) -> None:
        self.gauges.append(Gauge(time.monotonic_ns(), _core.resident_memory(), self._gpus.read()))

    def poll(self) -> None:
        """Reads the gauges if they are due. The longer it runs, the seldomer that is."""
        if time.monotonic_ns() - self.gauges[-1].time >= self._gauge_gap:
            self._read_gauges()
        if len(self.gauges) > MOST_GAUGES:
            del self.gauges[1::2]
            self._gauge_gap *= 2

    def stop(self, end: int | None = None) -> None:
        self.end = end or time.monotonic_ns()
        self.spans = _core.take_spans()
        if len(self.spans) == MOST_SPANS:
            self.end = min(self.end, int(self.spans[-1, 2]))
        self._read_gauges()
        self._gpus.close()
        self.counts.update(_core.tallied())
        self.counts.subtract(self._tallied)
        for link in open_stores():
            before, after = self._stats.get(link, {}), link.stats()
            self.counts.update({name: after.get(name, 0) - before.get(name, 0) for name in _HITS})
