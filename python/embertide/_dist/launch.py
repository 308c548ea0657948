"""Runs a Python module on several local processes, through mpiexec or torchrun."""

import collections
import contextlib
import ctypes
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Sequence
from typing import IO

from .. import _core
from .._base.signals import taking_stop_signals
from . import engines

# Where each launcher's own account of a failure begins. The job's message says more.
_REPORT = re.compile(r"={40,}$|\[mpiexec@|\[proxy:|[EW]\d{4} .*torch.distributed|Traceback.*torch")
# `--bind-to none` for Open MPI 4 and 5, in a form that other launchers ignore.
_UNBOUND = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 20


def _command(engine: str, processes: int) -> list[str]:
    engines.require(engine)
    if engine == "torch":
        run = ["torch.distributed.run", "--standalone", f"--nproc-per-node={processes}"]
        return [sys.executable, "-m", *run]
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    if not (mpiexec := shutil.which("mpiexec", path=os.pathsep.join(folders))):
        raise RuntimeError("there is no mpiexec; run: pip install 'embertide[mpi]'")
    return [mpiexec, "-n", str(processes), sys.executable]


def _relay(pipe: IO[str], name: str, report: collections.deque[str]) -> None:
    """Through `sys`, so that a notebook shows it."""
    reporting = False
    for line in pipe:
        reporting = reporting or bool(_REPORT.match(line))
        if reporting:
            report.append(line)
        elif line.strip() or name == "stderr":
            with contextlib.suppress(OSError):
                print(line, end="", file=getattr(sys, name), flush=True)


def _pass_on(job: subprocess.Popen[str], received: list[int], number: int) -> None:
    """The first signal goes to the job, which may save before it stops. A second one ends it."""
    received.append(number)
    if len(received) > 1:
        raise KeyboardInterrupt
    job.send_signal(number)


def launch(engine: str, processes: int, module: str, arguments: Sequence[str]) -> int:
    """Returns the job's exit status. Raises ChildProcessError if a signal killed a process."""
    command = [*_command(engine, processes), "-m", module, *arguments]
    threads = max(_core.usable_cores() // processes, 1)
    environment = {
        "OMP_NUM_THREADS": str(threads),
        **_UNBOUND,
        **os.environ,
        "PYTHONUNBUFFERED": "1",
    }
    # If this process is killed, the launcher is told, and ends the job.
    prctl, last_word = (
        ctypes.CDLL(None).prctl,
        signal.SIGKILL if engine == "mpi" else signal.SIGTERM,
    )
    job = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        text=True,
        errors="replace",
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(last_word)),
    )
    report: collections.deque[str] = collections.deque(maxlen=200)
    relays = [
        threading.Thread(target=_relay, args=(getattr(job, name), name, report), daemon=True)
        for name in ("stdout", "stderr")
    ]
    received: list[int] = []
    with job:
        try:
            for each in relays:
                each.start()
            with taking_stop_signals(functools.partial(_pass_on, job, received)):
                job.wait()
        finally:
            job.send_signal(last_word)
            for each in relays:
                each.join(_GRACE_SECONDS)
    if received:
        raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
    if job.returncode and (number := _fatal_signal("".join(report))):
        hint = ", as happens when memory runs out" * (number == signal.SIGKILL)
        raise ChildProcessError(f"a process was killed by {signal.Signals(number).name}{hint}")
    return job.returncode


def _fatal_signal(report: str) -> int:
    found = re.search(r"\(signal (\d+)\)|failed \(exitcode: -(\d+)\)", report)
    return int(found[1] or found[2]) if found else 0
