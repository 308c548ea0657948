"""Options, each declared once, in the `Annotated` type of the argument or field that takes it.

The function or dataclass is the option's owner, and gives its name and default. The flag, its help,
the job.toml key and the check of a Python argument all follow from the declaration.
"""

import dataclasses
import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, cast, get_args, get_origin

from .arguments import LARGEST_FLOAT, MOST_THREADS, one_of, real, text, whole
from .signatures import own_parameters, spelled_out
from .signatures import passed_on as keyword

Owner: TypeAlias = Callable[..., Any]
Values: TypeAlias = Mapping[str, Any]  # by the options' names; one that was not given is absent
_Owner = TypeVar("_Owner", bound=Owner)

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True, repr=False, eq=False)
class Option:
    """Any value, which is left to its owner to check. The subclasses check theirs."""

    help: str = ""  # to which the default is added, unless it speaks of one
    metavar: str | None = None
    _: KW_ONLY
    section: str = ""  # of the help, for this one and the owner's later ones
    name: str = ""  # if it is not the argument's
    many: bool = False  # whether the flag may be repeated, to give a list
    positional: bool = False
    flag: bool = True  # or it is only for Python and a job.toml
    # `declared` fills these in.
    argument: str = ""
    default: Any = None
    hint: Any = object

    def takes(self) -> Any:
        """The type of what `check` accepts."""
        return self.hint

    def parse(self, text: str) -> Any:
        return text

    def check(self, name: str, value: Any) -> Any:
        """Returns the value as a plain Python type, or raises an error that calls it `name`."""
        return value

    def read(self, text: str) -> Any:
        """The value that a flag's text stands for."""
        return self.check("it", self.parse(text))

    def accept(self, name: str, value: Any) -> Any:
        return None if value is None and self.default is None else self.check(name, value)

    def __repr__(self) -> str:
        return repr(self.help)  # as help() shows it, in a signature


class Switch(Option):
    """Its flag has a form with `--no-`, unless it is off by default."""


class Path(Option):
    """In a job.toml it is relative to the file."""


class Text(Option):
    def check(self, name: str, value: Any) -> str:
        return text(name, value)


@dataclass(frozen=True, repr=False, eq=False)
class Choice(Option):
    choices: tuple[str, ...] = ()  # by default those of the Literal that it annotates

    def check(self, name: str, value: Any) -> Any:
        one_of(name, value, *self.choices)
        return value

    def read(self, text: str) -> Any:
        """The reader checks it, and can suggest a choice."""
        return self.parse(text)


@dataclass(frozen=True, repr=False, eq=False)
class Whole(Option):
    metavar: str = "N"
    least: int = 1
    most: int = 2**63 - 1

    def parse(self, text: str) -> Any:
        return _number(int, text, "a whole number")

    def check(self, name: str, value: Any) -> Any:
        return whole(name, value, self.least, self.most)


@dataclass(frozen=True, repr=False, eq=False)
class Real(Option):
    metavar: str = "X"
    least: float = 0
    below: float = LARGEST_FLOAT

    def parse(self, text: str) -> float:
        return _number(float, text, "a number")

    def check(self, name: str, value: Any) -> float:
        return real(name, value, self.least, self.below)


class Commas(Option):
    """Its flag takes items with commas between them, and a job.toml gives a list."""


class Wholes(Whole, Commas):
    def parse(self, text: str) -> Any:
        return [Whole.parse(self, part) for part in text.split(",") if part]

    def check(self, name: str, value: Any) -> Any:
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise TypeError(f"{name} must be a list of whole numbers, not {value!r}")
        return [Whole.check(self, name, each) for each in value]


Threads: TypeAlias = Annotated[
    int | None, Whole("threads to use (default: every usable core)", most=MOST_THREADS)
]


def _number(kind: type, text: str, what: str) -> float:
    try:
        return cast(float, kind(text))
    except ValueError:
        raise ValueError(f"{text!r} is not {what}") from None


def _literals(hint: Any) -> tuple[str, ...]:
    if get_origin(hint) is Literal:
        return get_args(hint)
    return tuple(each for part in get_args(hint) for each in _literals(part))


@functools.cache
def _own(owner: Owner) -> dict[str, Option]:
    found, section = {}, ""
    for each in own_parameters(owner):
        if get_origin(each.annotation) is Annotated:
            hint, option = get_args(each.annotation)[:2]
            if not isinstance(option, Option):  # in a user's subclass
                continue
            name, section = option.name or each.name, option.section or section
            if isinstance(option, Choice) and not option.choices:
                option = dataclasses.replace(option, choices=_literals(hint))
            known = {"argument": each.name, "default": each.default, "hint": hint}
            found[name] = dataclasses.replace(option, name=name, section=section, **known)
    return found


def declared(*owners: Owner) -> dict[str, Option]:
    """Their options by name, with those that they pass on."""
    found: dict[str, Option] = {}
    for owner in owners:
        found |= _own(owner) | getattr(owner, "_passed_on", {})
    return found


def arguments(owner: Owner, values: Values) -> dict[str, Any]:
    """Those of the values that are the owner's own options, by the names of its arguments."""
    return {each.argument: values[name] for name, each in _own(owner).items() if name in values}


def check_fields(instance: object) -> None:
    """For the `__post_init__` of a dataclass, which may be frozen."""
    for option in _own(cast(Owner, type(instance))).values():
        value = option.accept(option.name, getattr(instance, option.argument))
        object.__setattr__(instance, option.argument, value)


def checked(passed_on: Mapping[str, Option] | None = None) -> Callable[[_Owner], _Owner]:
    """Makes a function check its options. `passed_on` are all that its `**options` take.

    There, None stands for an option that is not given.
    """

    def decorate(function: _Owner) -> _Owner:
        names = [each.name for each in own_parameters(function)]
        own = {each.argument: each for each in _own(function).values()}

        def accept(name: str, value: Any) -> Any:
            return own[name].accept(name, value) if name in own else value

        @functools.wraps(function)
        def call(*places: Any, **keywords: Any) -> Any:
            given = {}
            for name, value in keywords.items():
                if passed_on is None or name in names:
                    given[name] = accept(name, value)
                elif name not in passed_on:
                    raise TypeError(f"{function.__name__} takes no argument {name!r}")
                elif value is not None:
                    given[name] = passed_on[name].check(name, value)
            return function(*map(accept, names, places), *places[len(names) :], **given)

        vars(call)["_passed_on"] = {
            name: dataclasses.replace(each, argument=name)
            for name, each in (passed_on or {}).items()
        }
        if passed_on:
            _document(call, {name: each for name, each in passed_on.items() if name not in names})
        return cast(_Owner, call)

    return decorate


def _document(function: Owner, options: Mapping[str, Option]) -> None:
    """Puts the options in its signature, and their help at the end of its docstring."""
    spelled_out({n: keyword(n, each.takes() | None) for n, each in options.items()})(function)
    lines = []
    for name, each in options.items():
        said = each.default is None or "default" in each.help
        default = "" if said else f"(default: {each.default!r})"
        lines.append(" ".join(filter(None, [f"{name}:", each.help, default])).removesuffix(":"))
    listing = textwrap.indent("\n".join(lines), "    ")
    function.__doc__ = f"{inspect.getdoc(function) or ''}\n\nOptions:\n{listing}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelled(value: object) -> str:
    """As help shows a default."""
    if isinstance(value, tuple | list):
        return ",".join(map(spelled, value))
    return "on" if value is True else f"{value:g}" if isinstance(value, float) else str(value)
