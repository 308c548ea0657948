"""A record of each option as it is declared, from which its flags and its job.toml key follow."""

import argparse
import dataclasses
from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True)
class CommaList(Generic[_Value]):
    """The type of a flag that takes items with commas between them. A job.toml gives a list."""

    parse: Callable[[str], _Value]

    def __call__(self, text: str) -> _Value:
        return self.parse(text)


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    flags: tuple[str, ...]  # none for a positional argument
    switch: bool
    many: bool  # it is given several times or with several values, and holds a list
    parse: Callable[[str], Any]
    choices: Collection[str] | None


class Flags:
    """Declares options, with the arguments of argparse's `add_argument`, which is `add`."""

    def __init__(self, add: Callable[..., argparse.Action], options: dict[str, Option]) -> None:
        self._add, self.options = add, options

    def add_argument(self, *names: str, **settings: Any) -> None:
        action = self._add(*names, **settings)
        self.options[action.dest] = Option(
            action.dest,
            tuple(action.option_strings),
            switch=action.nargs == 0,
            many=action.nargs in ("+", "*") or settings.get("action") in ("append", "extend"),
            parse=settings.get("type", str),
            choices=settings.get("choices"),
        )
