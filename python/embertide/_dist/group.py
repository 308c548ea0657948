"""The processes of a job, and which job this process is in."""

import builtins
import contextlib
import json
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._base import messages
from . import engines
from .cores import note_binding, pin

Result = TypeVar("Result")


class _Meter:
    """Counts the bytes that this process gives an engine for the others."""

    def __init__(self, engine: engines.Engine) -> None:
        self._engine = engine
        self.exchanged = self.reduced = 0

    def start_all_to_all(
        self, sent: memoryview, sizes: list[int], received: memoryview, received_sizes: list[int]
    ) -> engines.Wait:
        self.exchanged += sent.nbytes - sizes[self._engine.rank]
        return self._engine.all_to_all(sent, sizes, received, received_sizes)

    def start_all_reduce(self, floats: memoryview) -> engines.Wait:
        self.reduced += floats.nbytes
        return self._engine.all_reduce(floats)


class Group:
    """Every method is collective. Values cross as JSON."""

    def __init__(self, engine: engines.Engine) -> None:
        self.engine, self.rank, self.size = engine, engine.rank, engine.size
        self.meter = _Meter(engine)
        self.core = _core.Communicator.of(self.meter, self.rank, self.size)

    def gather_bytes(self, data: bytes) -> list[bytes]:
        return self.core.swap([data] * self.size)

    def gather(self, value: Any) -> list[Any]:
        return [json.loads(each) for each in self.gather_bytes(json.dumps(value).encode())]

    def add_up(self, arrays: Sequence[ArrayLike], factor: float) -> list[NDArray[np.float32]]:
        """The sum over the processes of each array times their `factor`, in one message."""
        flat = np.concatenate([np.empty(0), *map(np.ravel, arrays)], dtype=np.float32)
        # The loss of no rows is NaN, which no factor would cancel.
        flat = np.multiply(flat, np.float32(factor), flat) if factor else np.zeros_like(flat)
        self.meter.start_all_reduce(flat.view(np.uint8).data)()
        parts = np.split(flat, np.cumsum([np.size(each) for each in arrays], dtype=int))
        return [part.reshape(np.shape(each)) for part, each in zip(parts, arrays, strict=False)]

    def share_of(self, rows: int | None) -> float:
        """Of a batch of which this process has these rows. By default all have as many."""
        return 1 / self.size if rows is None else rows / (sum(self.gather(int(rows))) or 1)

    def check_same(self, value: object, what: str) -> None:
        found = self.gather(value)
        if differing := [rank for rank, each in enumerate(found) if each != found[0]]:
            raise ValueError(f"processes 0 and {differing[0]} have different {what}")


def gathered(group: Group | None, value: Any) -> list[Any]:
    return group.gather(value) if group else [value]


def by_leader(group: Group | None, work: Callable[[], Result]) -> Result:
    """Rank 0 does the work. All get its result, or its ValueError or OSError."""
    if group is None:
        return work()
    outcome: dict[str, Any] = {}
    if group.rank == 0:
        try:
            outcome = {"result": work()}
        except (ValueError, OSError) as error:
            # UnicodeError's subclasses cannot be made from a message.
            kinds = (UnicodeError if isinstance(error, UnicodeError) else type(error)).__mro__
            kind = next(each for each in kinds if each.__module__ == "builtins")
            outcome = {"error": kind.__name__, "message": str(error)}
    outcome = group.gather(outcome)[0]
    if "error" in outcome:
        raise getattr(builtins, outcome["error"])(outcome["message"])
    return outcome["result"]  # type: ignore[no-any-return]


_joined: Group | None = None
_alone = 0


def launcher() -> str | None:
    """The engine of the launcher that started this process as one of several, if one did."""
    if "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return "torch"
    sizes = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
    return "mpi" if any(int(os.environ.get(name, 1)) > 1 for name in sizes) else None


def join(engine: str, processes: int | None) -> Group:
    """Joins the launcher's job, and takes a share of this machine's cores."""
    if (group := _joined) is None:
        group = _enter(engines.Mpi() if engine == "mpi" else engines.Torch(), pinned=True)
        if group.size == 1:
            raise RuntimeError(
                "the launcher's processes do not find each other; use the mpiexec of the MPI that "
                "mpi4py loads, or give srun --mpi=pmi2"
            )
    if processes not in (None, group.size):
        raise ValueError(f"{processes} processes were asked for, but {group.size} are running")
    return group


def _enter(engine: engines.Engine, *, pinned: bool) -> Group:
    global _joined
    group = _joined = Group(engine)
    messages.quiet = group.rank > 0
    place = socket.gethostname(), sorted(os.sched_getaffinity(0))
    places = [tuple(each) for each in group.gather(place)]
    _core.share_machine([host for host, _ in places].count(place[0]))
    if pinned:
        note_binding({core for host, cores in places if host == place[0] for core in cores})
        pin(places[: group.rank].count(place), places.count(place))
    return group


def current() -> Group | None:
    """The job that new stores and datasets belong to. One of torch.distributed's counts too."""
    global _joined
    distributed: Any = sys.modules.get("torch.distributed")
    ready = distributed and distributed.is_available() and distributed.is_initialized()
    world = distributed.group.WORLD if ready else None
    if _joined and isinstance(_joined.engine, engines.Torch) and _joined.engine.world is not world:
        _joined = None
    if _alone:
        return None
    if _joined is None and ready and distributed.get_world_size() > 1:
        _enter(engines.Torch(), pinned=False)
    return _joined


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Stores and models that are made or loaded within it, and data read there, are not shared."""
    global _alone
    _alone += 1
    try:
        yield
    finally:
        _alone -= 1


def rank() -> int:
    """This process's number in its job, from 0."""
    return group.rank if (group := current()) else 0


def world_size() -> int:
    """The number of processes in the job."""
    return group.size if (group := current()) else 1
