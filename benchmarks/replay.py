"""Replays recorded parallel loops on a number of cores. All times are in seconds."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

BARRIER = 10e-6  # assumed, for starting a loop on other cores and meeting after it


@dataclass(frozen=True)
class Loop:
    name: str
    before: float  # what its thread did alone since its last loop
    tasks: Sequence[float]


@dataclass
class Stage:
    work: float = 0.0
    elapsed: float = 0.0
    barriers: float = 0
    tasks: float = 0


def span(tasks: Iterable[float], cores: int) -> float:
    """As in the pool, each task in turn goes to the core that is free first."""
    free_at = [0.0] * cores
    for task in tasks:
        heapq.heapreplace(free_at, free_at[0] + task)
    return max(free_at)


def stages(loops: Iterable[Loop], cores: int) -> dict[str, Stage]:
    """One thread's time, by name. A stage without barriers is serial."""
    found: dict[str, Stage] = defaultdict(Stage)
    for loop in loops:
        shared = len(loop.tasks) > 1
        alone = loop.before + (0 if shared else sum(loop.tasks))
        serial = found[f"serial, up to {loop.name}"]
        serial.work += alone
        serial.elapsed += alone
        if shared:
            stage = found[loop.name]
            stage.work += sum(loop.tasks)
            stage.elapsed += span(loop.tasks, cores) + (BARRIER if cores > 1 else 0)
            stage.barriers += 1
            stage.tasks += len(loop.tasks)
    return dict(found)


def averaged(found: dict[str, Stage], steps: int) -> dict[str, Stage]:
    return {
        name: Stage(
            each.work / steps, each.elapsed / steps, each.barriers / steps, each.tasks / steps
        )
        for name, each in found.items()
    }


@dataclass(frozen=True)
class Step:
    """A pipeline: decoders feed the thread that makes batches, which feeds the trainer."""

    cores: int
    trainer: dict[str, Stage]
    batches: dict[str, Stage]
    decoding: float
    decoders: int

    def reading(self) -> float:
        return self.decoding + sum(stage.work for stage in self.batches.values())

    def work(self) -> float:
        return self.reading() + sum(stage.work for stage in self.trainer.values())

    def serial_share(self, thread: dict[str, Stage]) -> float:
        return sum(stage.work for stage in thread.values() if not stage.barriers) / self.work()

    def bounds(self) -> dict[str, float]:
        """The largest is the step's time. Reading is given none of the trainer's idle time."""
        training = sum(stage.elapsed for stage in self.trainer.values())
        return {
            "the trainer": training + self.reading() / self.cores,
            "making batches": sum(stage.elapsed for stage in self.batches.values()),
            "decoding": self.decoding / min(self.cores, self.decoders),
        }

    def seconds(self) -> float:
        return max(self.bounds().values())
