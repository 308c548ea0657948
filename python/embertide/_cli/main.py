"""The `embertide` command."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from .._base.output import writing
from .._base.signals import unwinding_on_signals
from .commands import COMMANDS
from .parsing import Call, parse
from .processes import fail
from .report import STDOUT


def main(arguments: Sequence[str] | None = None) -> int:
    call = parse(COMMANDS, sys.argv[1:] if arguments is None else arguments)
    with unwinding_on_signals():
        return _run(call)


def _run(call: Call) -> int:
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
