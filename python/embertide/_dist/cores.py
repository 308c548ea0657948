"""Shares a machine's cores between the processes of a job."""

import contextlib
import os
import sys
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .._base.messages import note

CPUS = Path("/sys/devices/system/cpu")


def share(cores: Iterable[int], place: int, processes: int, tree: Path = CPUS) -> list[int]:
    """Neighbours stay together: first by NUMA node, and then the threads of one core."""

    def position(core: int) -> tuple[int, int, int]:
        folder = tree / f"cpu{core}"
        node = next((int(each.name[4:]) for each in folder.glob("node[0-9]*")), 0)
        sibling = core
        with contextlib.suppress(OSError, ValueError):
            listed = (folder / "topology/thread_siblings_list").read_text()
            sibling = int(listed.replace("-", ",").split(",")[0])
        return node, sibling, core

    ordered = sorted(cores, key=position)
    # The processes wait for each other in every step, so one with more cores would gain nothing.
    first, size = place * len(ordered) // processes, len(ordered) // processes
    return ordered[first : first + size] if size else ordered


def _allowed() -> set[int]:
    """The cores that this process could have if it were not bound. A spare thread asks for all."""

    def ask() -> set[int]:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
        return os.sched_getaffinity(0)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(ask).result()


def note_binding(used: Collection[int]) -> None:
    """`used` are the cores of all the job's processes on this machine."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ and len(used) < len(allowed := _allowed()):
        note(
            "Open MPI binds each process to one core or socket by default, and this job has only "
            "%d of the machine's %d cores; to use all, give mpiexec --bind-to none",
            len(used),
            len(allowed),
        )


def pin(place: int, processes: int) -> None:
    cores = share(os.sched_getaffinity(0), place, processes)
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(len(cores))
