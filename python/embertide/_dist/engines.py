"""What carries bytes between processes: MPI through mpi4py, or torch.distributed."""

import atexit
import collections
import functools
import gc
import importlib.util
import os
import time
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

Wait = Callable[[], object]

_INSTALL = {
    "mpi": ("mpi4py", "MPI is not installed; run: pip install 'embertide[mpi]'"),
    "torch": ("torch", "PyTorch is not installed; run: pip install torch"),
}
ENGINES = tuple(_INSTALL)


def installed(engine: str) -> bool:
    return importlib.util.find_spec(_INSTALL[engine][0]) is not None


def require(engine: str) -> None:
    if not installed(engine):
        raise RuntimeError(_INSTALL[engine][1])


class Engine(Protocol):
    rank: int
    size: int

    def all_to_all(
        self, sent: memoryview, sizes: list[int], received: memoryview, received_sizes: list[int]
    ) -> Wait: ...
    def all_reduce(self, floats: memoryview) -> Wait: ...
    def abort(self, status: int) -> NoReturn: ...


class Mpi:
    def __init__(self) -> None:
        require("mpi")
        from mpi4py import MPI

        self._mpi: Any = MPI
        self._world = self._mpi.COMM_WORLD.Dup()
        self.rank: int = self._world.rank
        self.size: int = self._world.size

    def all_to_all(
        self, sent: memoryview, sizes: list[int], received: memoryview, received_sizes: list[int]
    ) -> Wait:
        kind = self._mpi.BYTE
        request = self._world.Ialltoallv([sent, sizes, kind], [received, received_sizes, kind])
        return functools.partial(_poll, request)

    def all_reduce(self, floats: memoryview) -> Wait:
        request = self._world.Iallreduce(self._mpi.IN_PLACE, [floats, self._mpi.FLOAT])
        return functools.partial(_poll, request)

    def abort(self, status: int) -> NoReturn:
        # The cause has been said, and MPI's own report would bury it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self._mpi.COMM_WORLD.Abort(status)
        os._exit(status)


def _poll(request: Any) -> None:
    """MPI's own wait spins, and would keep the core from the reader or from another process."""
    sleep_from = time.perf_counter() + 0.005
    while not request.Test():
        if time.perf_counter() < sleep_from:
            os.sched_yield()
        else:
            time.sleep(1e-4)


class Torch:
    """Rows live on the host, so beside NCCL they get a Gloo group."""

    def __init__(self) -> None:
        require("torch")
        import torch
        import torch.distributed as distributed

        self._started_world = not distributed.is_initialized()
        if self._started_world:
            distributed.init_process_group("gloo")
        self._torch, self._distributed = torch, distributed
        self.world = distributed.group.WORLD
        self._group = distributed.new_group(backend="gloo")
        self.rank: int = distributed.get_rank()
        self.size: int = distributed.get_world_size()
        # Gloo's threads would need the GIL to free these, and PyTorch 2.4 holds it to join them.
        self._last_works: collections.deque[object] = collections.deque(maxlen=8)
        atexit.register(self._close)

    def _close(self) -> None:
        """Joins Gloo's threads. One that freed a tensor after Python had ended would abort."""
        distributed = self._distributed
        if distributed.is_initialized() and distributed.group.WORLD is self.world:
            distributed.destroy_process_group(None if self._started_world else self._group)
        self.world = self._group = None
        gc.collect()
        self._last_works.clear()

    def _tensor(self, view: memoryview, dtype: Any) -> Any:
        if not view.nbytes:
            return self._torch.empty(0, dtype=dtype, device="cpu")
        return self._torch.frombuffer(view, dtype=dtype)

    def all_to_all(
        self, sent: memoryview, sizes: list[int], received: memoryview, received_sizes: list[int]
    ) -> Wait:
        tensors = [self._tensor(each, self._torch.uint8) for each in (received, sent)]
        work = self._distributed.all_to_all_single(
            tensors[0], tensors[1], received_sizes, sizes, self._group, async_op=True
        )
        self._last_works.append(work)
        return functools.partial(_finish, work)

    def all_reduce(self, floats: memoryview) -> Wait:
        sums = self._tensor(floats, self._torch.float32)
        work = self._distributed.all_reduce(sums, group=self._group, async_op=True)
        self._last_works.append(work)
        return functools.partial(_finish, work)

    def abort(self, status: int) -> NoReturn:
        os._exit(status)


def _finish(work: Any) -> None:
    try:
        work.wait()
    except RuntimeError as error:
        # The launcher knows the cause, and reports the first process that ends.
        time.sleep(2)
        raise ConnectionError(f"another process of the job has gone: {error}") from None
