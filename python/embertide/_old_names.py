"""The names under which released programs pickled what has since moved."""

import importlib
import sys
import types
from collections.abc import Callable

# Both without `embertide.`. Entries are never removed.
MOVED = {
    "_check": "_tools.check",
    "_checkpoints": "_model.checkpoints",
    "_cmake": "_serve.cmake",
    "_convert": "_tools.convert",
    "_data.batch": "_data.reading.batch",
    "_data.choices": "_data.schema.choices",
    "_data.dataset": "_data.reading.dataset",
    "_data.file_list": "_data.formats.file_list",
    "_data.files": "_data.formats.files",
    "_data.formats.dialect": "_data.formats.options",
    "_data.leaves": "_data.formats.leaves",
    "_data.reading": "_data.formats.bad_rows",
    "_data.schema": "_data.schema.schema",
    "_data.selection": "_data.schema.selection",
    "_data.source": "_data.formats.source",
    "_definition": "_model.definition",
    "_generate": "_tools.generate",
    "_initializers": "_tables.initializers",
    "_inspect": "_tools.inspect",
    "_keys": "_tables.keys",
    "_messages": "_base.messages",
    "_model": "_model.model",
    "_optimizers": "_tables.optimizers",
    "_profile": "_tools.profile",
    "_profile.loop": "_tools.profile.loop",
    "_serve.export": "_model.export",
    "_store": "_tables.store",
    "_table": "_tables.table",
}
# Each of these calls `moved_from` itself.
_STILL_IN_USE = ("_data.formats.dialect", "_data.reading", "_data.schema", "_model")


def register() -> None:
    """Lets `pickle` find them, and imports none until it looks."""
    for old in MOVED.keys() - _STILL_IN_USE:
        stand_in = sys.modules[f"embertide.{old}"] = types.ModuleType(f"embertide.{old}")
        vars(stand_in)["__getattr__"] = moved_from(stand_in.__name__)


def moved_from(old: str) -> Callable[[str], object]:
    """The `__getattr__` that gives a module what has left it."""
    new = "embertide." + MOVED[old.removeprefix("embertide.")]

    def find(name: str) -> object:
        value = None if name[:2] == "__" else vars(importlib.import_module(new)).get(name)
        if getattr(value, "__module__", None) != new:
            raise AttributeError(f"module {old!r} has no attribute {name!r}")
        return value

    return find
