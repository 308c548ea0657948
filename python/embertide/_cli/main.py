"""The `embertide` command."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from .._base.signals import unwinding_on_signals
from .parsing import Call, parse


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, it takes the command line, and the process for its own."""
    call = _start_process() if arguments is None else _parse(arguments)
    with unwinding_on_signals():
        return _run(call)


def _start_process() -> Call:
    # Each product runs on one thread. OpenBLAS's own, and NumPy's, would only spin as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What is imported lasts, so the collector need not go through it: now, later or at the exit.
    gc.disable()
    call = _parse(sys.argv[1:])
    gc.freeze()
    gc.enable()
    return call


def _parse(arguments: Sequence[str]) -> Call:
    from .commands import COMMANDS  # which loads the engine, and with it OpenBLAS

    return parse(COMMANDS, arguments)


def _run(call: Call) -> int:
    from .._base.output import writing
    from .processes import fail
    from .report import STDOUT

    try:
        call.command.run(call)
        with writing(STDOUT):
            sys.stdout.flush()
        return 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        message, status = "interrupted", 128 + signal.SIGINT
    except SystemExit as stop:
        message, status = "", int(stop.code or 0)
    except MemoryError:
        message = "error: out of memory; try --memory, or a smaller --batch-size or --hidden"
        status = 1
    except (ValueError, OSError, RuntimeError) as error:
        message, status = f"error: {error}", 1
    except Exception:
        traceback.print_exc()
        message, status = "", 1
    # Stores must remove their spill folders now, since an abort or a signal may end the process.
    gc.collect()
    return fail(message, status)
