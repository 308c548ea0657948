"""Completes requests with the columns that a model carries."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..carried import Carried
from ..formats.extended import Addition
from ..formats.split import Split, folded
from ..history.column import History
from ..schema.description import Description
from .request import Request


class Supplier:
    """`required` are the columns that a request must have. It may have all that are `readable`."""

    def __init__(self, carried: Carried, schema: Description, columns: Sequence[str]) -> None:
        self.checksums = carried.checksums
        self._columns, self._lists = list(columns), schema.list_columns()
        self._additions: list[Addition] = [*carried.joins]
        if schema.history and carried.log is not None:
            self._additions.append(History(schema.history, carried.log))
        for each in self._additions:
            each.frugal = False
        sources = [name for each in self._additions for name in each.needs(lambda _: True)]
        self.readable = list({folded(name): name for name in (*sources, *columns)}.values())
        self.required = tuple(self._plan(set())[0])

    def _plan(self, given: set[str]) -> tuple[list[str], list[tuple[Addition, list[str]]]]:
        """The columns to take from a request that has the `given` ones, and those to make."""
        wanted = {folded(name): name for name in self._columns}
        steps: list[tuple[Addition, list[str]]] = []
        for each in reversed(self._additions):
            lacking = wanted.keys() - given
            if made := [name for name in each.names if folded(name) in lacking]:
                for name in made:
                    del wanted[folded(name)]
                steps.insert(0, (each, made))
                for name in each.needs(lambda name: folded(name) in given):
                    wanted.setdefault(folded(name), name)
        return list(wanted.values()), steps

    def request(self, rows: object, shared: Mapping[str, Any]) -> Request:
        """Its `columns` are the model's. What follows from shared values alone is shared."""
        request = Request(self.readable, self._lists, rows, shared, optional=True)
        found = {folded(name): column for name, column in request.found.items()}
        taken, steps = self._plan(set(found))
        for name in taken:
            if folded(name) not in found:
                request.refuse_lack_of(name)
        for each, names in steps:
            needs = [found[folded(n)] for n in each.needs(lambda name: folded(name) in found)]
            common = all(is_shared for _, is_shared in needs)
            arrays = [_repeated(a, request.rows) if s and not common else a for a, s in needs]
            for name, array in zip(names, each.make(names, arrays, Split.text, False), strict=True):
                found[folded(name)] = array, common
        request.columns = [found[folded(name)] for name in self._columns]
        return request


def _repeated(one: pa.Array, rows: int) -> pa.Array:
    return one.take(np.zeros(rows, np.int64))
