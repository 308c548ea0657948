"""`--processes`: starting a job, or joining the one that a launcher has started."""

import os
import sys
import time
from collections.abc import Sequence

from .._base.messages import printable
from .._dist import cores, group
from .._dist.launch import launch

# A mistake that all processes meet is left to the first to tell, which then ends the job.
_TURN_SECONDS = 2


def start_or_join(processes: int | None, arguments: Sequence[str]) -> None:
    """If the command runs in other processes, this one exits with their status."""
    if engine := group.launcher():
        group.join(engine, processes)
    elif processes is not None and processes > 1:
        raise SystemExit(launch("mpi", processes, "embertide", arguments))
    else:
        cores.note_binding(os.sched_getaffinity(0))


def fail(message: str, status: int) -> int:
    """Says why the command ends. In a job it never returns, since the others would wait."""
    job = group.current()
    if job and job.rank > 0:
        time.sleep(_TURN_SECONDS + 4 * job.rank / job.size)
        message = message and f"{message} (in process {job.rank})"
    if message:
        print(printable(f"embertide: {message}"), file=sys.stderr, flush=True)
    if job:
        # The launcher drops output that it has not yet passed on when the job ends.
        time.sleep(0.2)
        job.engine.abort(status)
    return status
