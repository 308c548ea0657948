"""Carries a call and its result between a caller and its processes.

What cloudpickle would refuse, such as a model, travels as a saved folder. A class says how by a
method `_ship`, which is given a new folder's path and returns what `__reduce__` would.
"""

import contextvars
import itertools
import os
import pickle
from typing import Any, BinaryIO

import cloudpickle

from .._base.output import writing

# Set while all processes pickle the same thing, so that it may be gathered from them.
under_way = contextvars.ContextVar("shipping", default=False)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BinaryIO, stem: str) -> None:
        super().__init__(file)
        self._folders = (f"{stem}-{number}" for number in itertools.count())

    def reducer_override(self, value: Any) -> Any:
        if ship := getattr(type(value), "_ship", None):
            return ship(value, next(self._folders))
        return super().reducer_override(value)


def send(value: object, path: str, *, keep: bool = True) -> None:
    """Without `keep`, it only takes part in saving what is sharded."""
    token = under_way.set(True)
    try:
        with writing(path), open(path if keep else os.devnull, "wb") as file:
            _Pickler(file, path).dump(value)
    finally:
        under_way.reset(token)


def receive(path: str) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)
