"""Flags that commands share, and their types."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from .._base.arguments import LARGEST_FLOAT, real, whole
from .._base.messages import printable
from .options import CommaList, Flags

_Number = TypeVar("_Number", int, float)


class _Argparse(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, add_help=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"embertide: error: {printable(message)} (see {self.prog} --help)\n")


class Parser(Flags):
    """One command's options."""

    def __init__(self, parser: argparse.ArgumentParser | None = None) -> None:
        self._parser = parser or _Argparse()
        super().__init__(self._parser.add_argument, {})
        self.add_argument("-h", "--help", action="help", help="show this help message and exit")

    def add_argument_group(self, title: str, description: str | None = None) -> Flags:
        return Flags(self._parser.add_argument_group(title, description).add_argument, self.options)

    def set_defaults(self, **values: Any) -> None:
        self._parser.set_defaults(**values)


class Commands(Parser):
    """The program's own options, and a parser for each of its commands."""

    def __init__(self, program: str, description: str) -> None:
        super().__init__(_Argparse(prog=program, description=description))
        self._commands = self._parser.add_subparsers(
            title="commands", metavar="COMMAND", required=True
        )
        self.parsers: dict[str, Parser] = {}

    def add_parser(self, name: str, summary: str) -> Parser:
        parser = Parser(self._commands.add_parser(name, help=summary, description=summary))
        return self.parsers.setdefault(name, parser)

    def parse_args(self, arguments: Sequence[str] | None) -> argparse.Namespace:
        return self._parser.parse_args(arguments)


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> Parser:
    parser = commands.add_parser(name, summary)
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


def counts(most: int) -> CommaList[list[int]]:
    return CommaList(lambda text: [count(1, most)(part) for part in text.split(",") if text])
