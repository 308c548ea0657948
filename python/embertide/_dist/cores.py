"""Shares a machine's cores between the processes of a job."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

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


def pin(place: int, processes: int) -> None:
    cores = share(os.sched_getaffinity(0), place, processes)
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(len(cores))
