"""The names under which released programs pickled what has since moved."""

import importlib
import sys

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
    "_data.reading": "_data.reading.reader",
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


def register() -> None:
    """Lets `pickle` find them. An old name that is still in use gets what has left it."""
    for old, new in MOVED.items():
        module = importlib.import_module(f"embertide.{new}")
        holder = sys.modules.setdefault(f"embertide.{old}", module)
        for name, value in list(vars(module).items()):
            if getattr(value, "__module__", None) == module.__name__:
                vars(holder).setdefault(name, value)
