"""Adds to the API's pages what only the running package knows: the names that `**options` take,
the help of each declared option, and the values of defaults."""

import html
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import griffe

import embertide as et
from embertide._base.options import REQUIRED, declared
from embertide._base.signatures import PassedOn

# Users never make these. A page can hide the constructor only of a class that it names itself.
GIVEN = ("torch.Batch", "torch.FieldRows")


def _callables() -> Iterator[tuple[str, Callable[..., Any]]]:
    """The public functions, classes and methods, by their paths within the package."""
    for prefix, module in {"": et, "models.": et.models}.items():
        for name in module.__all__:
            if callable(found := getattr(module, name)):
                yield prefix + name, found
    for method in ("fit", "evaluate", "recommend", "similar"):
        yield f"Model.{method}", getattr(et.Model, method)


def _arguments(function: Callable[..., Any]) -> str:
    options = {option.argument: option for option in declared(function).values()}
    rows, others = [], []
    for name, parameter in inspect.signature(function).parameters.items():
        option = options.get(name)
        if option and option.help:
            plain = option.default not in (None, REQUIRED) and "default" not in option.help
            default = f"`{option.default!r}`" if plain else ""
            meaning = html.escape(option.help).replace("|", "&#124;").replace("*", "&#42;")
            if choices := getattr(option, "choices", ()):
                meaning += f". One of {', '.join(f'`{each}`' for each in choices)}."
            rows.append(f"| `{name}` | {default} | {meaning} |")
        elif isinstance(parameter, PassedOn):
            others.append(f"`{name}`")
    text = "\n".join(["", "| argument | default | meaning |", "|---|---|---|", *rows, ""])
    return text * bool(rows) + f"\n`**options` may also be {', '.join(others)}." * bool(others)


def _show_defaults(shown: Any, found: Any) -> None:
    """A default that the source gives as a constant's name gets its value, in methods too."""
    for parameter in shown.parameters:
        if str(parameter.default).isupper():
            parameter.default = repr(inspect.signature(found).parameters[parameter.name].default)
    for name, member in shown.all_members.items() if shown.is_class else ():
        if member.is_function and not name.startswith("_"):
            _show_defaults(member, getattr(found, name))


class Options(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for path in GIVEN:
            pkg[path].final_target.members.pop("__init__")
        for path, function in _callables():
            _show_defaults(pkg[path], function)
            docstring = pkg[path].docstring
            text = re.sub(r"docs/([\w-]+\.md)", r"[The manual](../\1)", docstring.value)
            docstring.value = f"{text}\n{_arguments(function)}"
