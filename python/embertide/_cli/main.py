"""The `embertide` command."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from .._progress import say
from . import convert, describe, generate, score, train
from .parsing import Parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="embertide", description="Trains click-through and ranking models.")
    parser.add_argument("--version", action="version", version=version("embertide"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (train, score, describe, convert, generate):
        module.register(commands)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        say("embertide: interrupted")
        return 128 + signal.SIGINT
    except MemoryError:
        say("embertide: error: out of memory; try --memory, or a smaller --batch-size or --hidden")
        return 1
    except (ValueError, OSError, RuntimeError) as error:
        say(f"embertide: error: {error}".replace("\n", "\\n"))
        return 1
    return 0
