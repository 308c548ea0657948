"""The `embertide` command."""

import argparse
import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from .._base.output import writing
from .._base.signals import unwinding_on_signals
from . import convert, describe, export, generate, profile, score, train
from .parsing import Commands
from .processes import Launched, fail
from .report import STDOUT


def make_parser() -> Commands:
    commands = Commands("embertide", "Trains click-through and ranking models.")
    commands.add_argument("--version", action="version", version=version("embertide"))
    for module in (train, profile, score, export, describe, convert, generate):
        module.register(commands)
    return commands


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    options.arguments = list(sys.argv[1:] if arguments is None else arguments)
    with unwinding_on_signals():
        return _run(options)


def _run(options: argparse.Namespace) -> int:
    try:
        options.run(options)
        with writing(STDOUT):
            sys.stdout.flush()
        return 0
    except Launched as job:
        return job.status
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
