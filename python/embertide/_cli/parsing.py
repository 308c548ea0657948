"""From declared options to flags, and from a command line to the options' values."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import embertide as et

from .._base.messages import printable
from .._base.options import REQUIRED, Choice, Option, Path, Switch, flag, spelled

# In the order of the help, each with what is said before its flags.
SECTIONS = {
    "profile": "It saves no model, and resumes none.",
    "columns": "Roles are inferred unless given. COLS is a comma list of names, globs and ranges "
    "(c1..c13). Columns of a file with no header are c0, c1, ...",
    **dict.fromkeys(["reading", "model", "optimizers", "training", "steps"]),
    "evaluation": "It runs after each epoch.",
    "checkpoints": "SIGTERM and Ctrl-C write one too.",
    "following": "A job that follows resumes by itself.",
    **dict.fromkeys(["memory", "GPU"]),
}


class Command(NamedTuple):
    summary: str
    options: Callable[[], Mapping[str, Option]]  # which imports their owners
    run: Callable[["Call"], None]


class Call(NamedTuple):
    command: Command
    values: dict[str, Any]  # of the options that were given, by the names of their arguments
    json: bool
    words: Sequence[str]  # the command line


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"embertide: error: {printable(message)} (see {self.prog} --help)\n")


def parse(commands: Mapping[str, Command], words: Sequence[str]) -> Call:
    program = _Parser(prog="embertide", description="Trains click-through and ranking models.")
    version = et.__version__ if "--version" in words else ""  # which takes long to look up
    program.add_argument("--version", action="version", version=version)
    parsers = program.add_subparsers(title="commands", metavar="COMMAND", required=True)
    chosen = next(filter(commands.__contains__, words), None)
    for name, command in commands.items():
        parser = parsers.add_parser(name, help=command.summary, description=command.summary)
        parser.set_defaults(command=command)
        if name == chosen:  # so that the others cost nothing
            _add_flags(parser, command.options())
    found = vars(program.parse_args(words))
    command, as_json = found.pop("command"), found.pop("json")
    options = command.options()
    given = ((options[name], value) for name, value in found.items() if value is not None)
    values = {option.argument: value for option, value in given if value or not option.many}
    return Call(command, values, as_json, words)


def _add_flags(parser: argparse.ArgumentParser, options: Mapping[str, Option]) -> None:
    """None has a default here, since the function or a job.toml gives that."""
    titles = sorted({each.section for each in options.values()} - {""}, key=list(SECTIONS).index)
    groups = {title: parser.add_argument_group(title, SECTIONS[title]) for title in titles}
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    for name, option in options.items():
        if option.flag:
            add = (groups[option.section] if option.section else parser).add_argument
            add(name if option.positional else flag(name), help=_help(option), **_settings(option))


def _help(option: Option) -> str:
    if any(option.default is each for each in (None, False, REQUIRED)) or "default" in option.help:
        return option.help
    default = f"default: {spelled(option.default)}"
    return f"{option.help} ({default})" if option.help else default


def _settings(option: Option) -> dict[str, Any]:
    if isinstance(option, Switch):
        action = "store_true" if option.default is False else argparse.BooleanOptionalAction
        return {"action": action, "default": None}

    def read(text: str) -> Any:
        try:
            return option.read(text)
        except (ValueError, TypeError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    settings: dict[str, Any] = {"type": read, "metavar": option.metavar}
    settings |= {"choices": option.choices} if isinstance(option, Choice) else {}
    required = option.default is REQUIRED
    if option.positional:
        return settings | {"nargs": ("+" if required else "*") if option.many else None}
    if option.many and isinstance(option, Path):  # such as a shell makes of a glob
        settings |= {"nargs": "+", "action": "extend"}
    elif option.many:
        settings |= {"action": "append"}
    return settings | {"required": required}
