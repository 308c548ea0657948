"""The lifetime of the engine's reader threads, which call back into Python."""

import atexit
import contextlib
import weakref
from collections.abc import Iterator
from typing import TypeVar

from ... import _core

# The longest that the engine keeps Python from its signal handlers, beyond one step.
POLL_SECONDS = 0.1

_Reader = TypeVar("_Reader", _core.Reader, _core.Feed, _core.HeadStart)
_running: weakref.WeakSet[_core.Reader | _core.Feed | _core.HeadStart] = weakref.WeakSet()


@contextlib.contextmanager
def running(reader: _Reader) -> Iterator[_Reader]:
    _running.add(reader)
    try:
        yield reader
    finally:
        reader.close()


@atexit.register
def _close_all() -> None:
    """An abandoned iterator's thread must end while the interpreter can still serve it."""
    for reader in list(_running):
        reader.close()
