"""Writes out for editors and type checkers what each function's `**options` take."""

import collections.abc
import inspect
import os
import types
import typing
from pathlib import Path

import embertide as et
from embertide._base.signatures import PassedOn, plain_hint

KEYWORDS = Path(__file__).resolve().parents[2] / "python" / "embertide" / "_base" / "keywords.py"
# A class, the functions whose common options it has, and the class that it extends.
CLASSES = [
    ("FitOptions", [et.Model.fit], None),
    ("ScoreOptions", [et.predict], None),
    ("RecommendOptions", [et.recommend], None),
    ("InspectOptions", [et.inspect], None),
    ("ReviseOptions", [et.revise], None),
    ("JobOptions", [et.train, et.profile], None),
    ("TrainOptions", [et.train], "JobOptions"),
    ("ProfileOptions", [et.profile], "JobOptions"),
]
HEAD = '''"""For editors, what `**options` take. tests/python/interface.py writes this file."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypedDict
'''


def _spelled(hint):
    """The package's own classes are Any, so that the file imports none of its parts."""
    hint = plain_hint(hint)
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        each = list(dict.fromkeys(map(_spelled, parts)))
        return "Any" if "Any" in each else " | ".join(sorted(each, key="None".__eq__))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, parts))}]".replace("'", '"')
    if origin in (collections.abc.Sequence, os.PathLike, list, dict):
        return f"{origin.__name__}[{', '.join(map(_spelled, parts))}]"
    return {int: "int", float: "float", str: "str", bool: "bool", type(None): "None"}.get(
        hint, "Any"
    )


def _passed_on(function):
    every = inspect.signature(function).parameters
    return {name: each for name, each in sorted(every.items()) if isinstance(each, PassedOn)}


def keywords():
    parts, found = [HEAD], {None: {}}
    for name, functions, base in CLASSES:
        first, *others = map(_passed_on, functions)
        found[name] = {n: each for n, each in first.items() if all(n in x for x in others)}
        own = [each for n, each in found[name].items() if n not in found[base]]
        lines = "".join(f"    {each.name}: {_spelled(each.annotation)}\n" for each in own)
        parts.append(f"class {name}({base or 'TypedDict'}, total=False):\n{lines}")
    return "\n\n".join(parts)
