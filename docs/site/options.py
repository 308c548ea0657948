"""Adds to the API's pages what only the running package knows: the names that `**options` take,
and the help of each declared option."""

import html
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import griffe

import embertide as et
from embertide._base.options import REQUIRED, declared
from embertide._base.signatures import PassedOn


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
            default = "" if option.default in (None, REQUIRED) else f"`{option.default!r}`"
            meaning = html.escape(option.help).replace("|", "&#124;").replace("*", "&#42;")
            rows.append(f"| `{name}` | {default} | {meaning} |")
        elif isinstance(parameter, PassedOn):
            others.append(f"`{name}`")
    text = "\n".join(["", "| argument | default | meaning |", "|---|---|---|", *rows, ""])
    return text * bool(rows) + f"\n`**options` may also be {', '.join(others)}." * bool(others)


class Options(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for path, function in _callables():
            docstring = pkg[path].docstring
            text = re.sub(r"docs/([\w-]+\.md)", r"[The manual](../\1)", docstring.value)
            docstring.value = f"{text}\n{_arguments(function)}"
