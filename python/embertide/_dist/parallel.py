"""Runs a function on several processes."""

import functools
import glob
import inspect
import json
import os
import sys
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar

from .._base.arguments import one_of, scratch_parent, whole
from .._base.output import writing
from .._base.scratch import scratch
from . import cores, engines, group, shipping
from .launch import launch
from .slices import SlicedGenerator

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MOST_PROCESSES = 4096


def parallel(
    processes: int | None = None, *, engine: Literal["mpi", "torch"] | None = None
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Makes a function run on this many local processes, and return what rank 0 returns.

    There, stores and models are sharded, and datasets and generator functions give each process its
    slice of every batch. Arguments are copies. The first exception is raised in the caller.

    `engine` defaults to MPI if that is installed. Under mpiexec, srun or torchrun, the function
    runs in the processes that are there, and `processes` may be left out.
    """
    if processes is not None:
        whole("processes", processes, 1, MOST_PROCESSES)
    one_of("engine", engine, *engines.ENGINES, None)

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            call = functools.partial(
                function, *map(_sliced, args), **{k: _sliced(v) for k, v in kwargs.items()}
            )
            if found := group.launcher():
                group.join(found, processes)
            else:
                cores.note_binding(os.sched_getaffinity(0))
            if group.current() or processes == 1:
                return call()
            if processes is None:
                raise ValueError("with no launcher such as mpiexec, parallel needs `processes`")
            usable = [name for name in engines.ENGINES if engines.installed(name)]
            return _run(call, processes, engine or [*usable, "mpi"][0])  # type: ignore[no-any-return]

        return run

    return decorate


def _sliced(argument: Any) -> Any:
    if inspect.isgenerator(argument):
        raise TypeError(
            "a generator cannot be copied to processes; pass the function that makes it"
        )
    return SlicedGenerator(argument) if inspect.isgeneratorfunction(argument) else argument


def _run(call: Callable[[], Any], processes: int, engine: str) -> Any:
    engines.require(engine)
    with scratch("embertide-call-", scratch_parent()) as folder:
        with writing(folder), open(os.path.join(folder, "path.json"), "w") as file:
            json.dump(sys.path, file)
        shipping.send(call, os.path.join(folder, "call"))
        status = launch(engine, processes, "embertide._dist.worker", [engine, folder])
        # The other processes' errors are those of losing the first.
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "error-*.whole")))[:1]:
            raise shipping.receive(path)
        if status != 0 or not os.path.exists(result := os.path.join(folder, "result")):
            raise ChildProcessError(f"a process ended with status {status} and no exception")
        return shipping.receive(result)
