"""Saves a store together with a framework's own state, which is kept as JSON and raw arrays."""

import contextlib
import contextvars
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import PathLike, absolute
from .._base.face import inner
from .._base.versions import check_version
from .._tables.store import Store

VERSION = 1

# Set while the tables are saved or loaded by their store, so that layers leave them out.
tables_aside = contextvars.ContextVar("tables_aside", default=False)


@contextlib.contextmanager
def without_tables() -> Iterator[None]:
    token = tables_aside.set(True)
    try:
        yield
    finally:
        tables_aside.reset(token)


def _encode(value: Any, data: bytearray) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        entry = {"array": value.dtype.str, "shape": value.shape, "at": len(data)}
        data += value.tobytes()
        return entry
    if isinstance(value, dict):
        return {"dict": [[_encode(k, data), _encode(v, data)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_encode(v, data) for v in value]}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"save takes numbers, text, arrays, lists and dicts, not {type(value)}")


def _decode(entry: Any, data: NDArray[np.uint8]) -> Any:
    if not isinstance(entry, dict):
        return entry
    if "array" in entry:
        return np.ndarray(entry["shape"], entry["array"], data, entry["at"]).copy()
    if "dict" in entry:
        return {_decode(k, data): _decode(v, data) for k, v in entry["dict"]}
    items = [_decode(each, data) for each in entry["list" if "list" in entry else "tuple"]]
    return items if "list" in entry else tuple(items)


def save_with(store: Store, folder: PathLike, framework: str, state: object) -> None:
    data = bytearray()
    header = {"version": VERSION, "framework": framework, "state": _encode(state, data)}
    text = json.dumps(header).encode()
    whole = len(text).to_bytes(8, "little") + text + data
    inner(store).save(folder, np.frombuffer(whole, np.uint8))


def load_with(store: Store, folder: PathLike, framework: str, take: Callable[[Any], None]) -> None:
    """Gives the saved state to `take`, and unless that raises, replaces the store's tables."""
    link = inner(store)
    core, data = _core.Store.load(absolute(folder), link.options(link.core.threads))
    end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:end].tobytes() or "{}")
    if header.get("framework") != framework:
        raise ValueError(f"{folder} was not written by embertide.{framework}.save")
    check_version(folder, header["version"], VERSION)
    layouts = _layouts(core), _layouts(link.core)
    for saved, own in itertools.zip_longest(*layouts, fillvalue="no table"):
        if saved != own:
            raise ValueError(f"{folder} has {saved} where the model has {own}")
    take(_decode(header["state"], data[end:]))
    link.core = core


def _layouts(core: _core.Store) -> list[str]:
    tables = (json.loads(core.table_settings(number)) for number in range(core.table_count()))
    return [
        f"table {t['name']!r} of dim {t['dim']} for {t['optimizer']['type']}"
        + (f" in {t['rows']}" if "rows" in t else "")
        for t in tables
    ]
