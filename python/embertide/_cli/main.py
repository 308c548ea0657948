"""The `embertide` command."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from . import convert, describe, export, generate, profile, score, train
from .parsing import Parser
from .processes import Launched, fail


def make_parser() -> Parser:
    parser = Parser(prog="embertide", description="Trains click-through and ranking models.")
    parser.add_argument("--version", action="version", version=version("embertide"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (train, profile, score, export, describe, convert, generate):
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    options.arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except Launched as job:
        return job.status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return fail("interrupted", 128 + signal.SIGINT)
    except SystemExit as stop:
        return fail("", int(stop.code or 0))
    except MemoryError:
        return fail("error: out of memory; try --memory, or a smaller --batch-size or --hidden", 1)
    except (ValueError, OSError, RuntimeError) as error:
        return fail(f"error: {error}", 1)
    except Exception:
        traceback.print_exc()
        return fail("", 1)
    return 0
