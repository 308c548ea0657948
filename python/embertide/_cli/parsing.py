"""Flags that commands share, and their types."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

from .._arguments import LARGEST_FLOAT, real, whole
from .._messages import printable

_Number = TypeVar("_Number", int, float)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"embertide: error: {printable(message)} (see {self.prog} --help)\n")


if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[Parser]
else:
    Commands = argparse._SubParsersAction


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> Parser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def add_threads(parser: Parser) -> None:
    parser.add_argument(
        "--threads", type=count(1, 1024), metavar="N", help="default: every usable core"
    )


def _checked(
    parse: Callable[[str], _Number], what: str, check: Callable[[_Number], _Number]
) -> Callable[[str], _Number]:
    def convert(text: str) -> _Number:
        try:
            value = parse(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not {what}") from None
        try:
            return check(value)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def count(least: int = 1, most: int = 2**63 - 1) -> Callable[[str], int]:
    return _checked(int, "a whole number", lambda value: whole("it", value, least, most))


def number(least: float = 0, below: float = LARGEST_FLOAT) -> Callable[[str], float]:
    return _checked(float, "a number", lambda value: real("it", value, least, below))


def counts(most: int) -> Callable[[str], list[int]]:
    return lambda text: [count(1, most)(part) for part in text.split(",") if text]
