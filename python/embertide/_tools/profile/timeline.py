"""One stage for every instant of a stretch of time."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ... import _core

# The engine's stages come first, under its numbers.
NAMES = (*(each.name for each in _core.Stage), "start", "compute", "other")
# As users see them, in order. The network's update counts as `update`.
MEANINGS = {
    "start": "waiting for the first batch",
    "input": "waiting for input",
    "lookup": "lookup",
    "disk": "waiting for disk",
    "device": "copies to the device",
    "forward": "forward",
    "backward": "backward",
    "update": "update",
    "communication": "communication",
    "compute": "other computing",
    "other": "other",
}


def shown(name: str) -> str:
    return "update" if name == "weights" else name


@dataclass(frozen=True)
class Timeline:
    """Piece i is `NAMES[stages[i]]`, from `edges[i]` to `edges[i + 1]` in nanoseconds."""

    edges: NDArray[np.int64]
    stages: NDArray[np.int64]

    @classmethod
    def blank(cls, begin: int, end: int, name: str) -> Self:
        return cls(np.array([begin, end]), np.array([NAMES.index(name)]))

    def covered(self, spans: NDArray[np.int64]) -> Self:
        """With rows of a stage, a beginning and an end on top. Of those, the highest stage wins."""
        times = spans[:, 1:].clip(self.edges[0], self.edges[-1])
        edges = np.unique(np.concatenate([self.edges, times.ravel()]))
        stages = self.stages[np.searchsorted(self.edges, edges[:-1], "right") - 1]
        count = functools.partial(np.bincount, minlength=len(edges))
        for stage in np.unique(spans[:, 0]):
            begins, ends = np.searchsorted(edges, times[spans[:, 0] == stage].T)
            stages[np.cumsum(count(begins) - count(ends))[:-1] > 0] = stage
        firsts = np.flatnonzero(np.diff(stages, prepend=-1))
        return type(self)(np.append(edges[firsts], edges[-1]), stages[firsts])

    def seconds_before(self, times: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
        """Of each stage."""
        lengths = np.diff(self.edges) / 1e9
        return {
            name: np.interp(
                times - self.edges[0],
                self.edges - self.edges[0],
                np.append(0, np.cumsum(lengths * (self.stages == number))),
            )
            for number, name in enumerate(NAMES)
        }

    def seconds(self) -> dict[str, float]:
        sums = np.bincount(self.stages, np.diff(self.edges) / 1e9, len(NAMES))
        return dict(zip(NAMES, sums.tolist(), strict=True))
