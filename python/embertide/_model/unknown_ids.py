"""Tells when the rows that are scored have ids that the model never met."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._base.messages import Notes, listed
from .._graph.parts import fields_of

FEW_IDS = 30  # so few may all be new by chance
CAUSE = "check that they are spelled as in training, with the same type, case and prefix"

# For each field, the ids and how many of them had a row.
Known: TypeAlias = Sequence[tuple[int, int]]


def by_table(fields: list[tuple[str, str]], known: Known) -> dict[str, tuple[int, int]]:
    sums: dict[str, tuple[int, int]] = {}
    for (_, table), (ids, found) in zip(fields, known, strict=True):
        before = sums.get(table, (0, 0))
        sums[table] = before[0] + ids, before[1] + found
    return sums


class UnknownIds:
    """It says each thing once."""

    def __init__(self, definition: Callable[[], str], who: str = "model") -> None:
        self._definition, self._who = definition, who
        self._note = Notes()

    def check(self, known: Known, each_column: bool = True) -> None:
        if all(found * 100 >= ids for ids, found in known):
            return
        counts = by_table(fields_of(self._model), known)
        strange = {table for table, (ids, found) in counts.items() if found * 100 < ids}
        filled = [(f, tables) for f, tables in self._features if counts[min(tables)][0]]
        unknown = [(f, counts[min(tables)][0]) for f, tables in filled if tables <= strange]
        names = [f["name"] for f, ids in unknown if len(unknown) == len(filled) or ids >= FEW_IDS]
        if len(unknown) < len(filled):
            names = [name for name in names if each_column and name in self._recurring]
        if names:
            self._note(
                f"over 99% of the ids in {listed(names)} are unknown to the {self._who}, "
                f"and count for nothing; {CAUSE}"
            )

    @functools.cached_property
    def _model(self) -> Any:
        return json.loads(self._definition())

    @functools.cached_property
    def _features(self) -> list[tuple[dict[str, Any], set[str]]]:
        """Those whose ids come straight from a column, with the tables that they read."""
        tables: dict[str, set[str]] = {}
        for feature, table in fields_of(self._model):
            tables.setdefault(feature, set()).add(table)
        sparse = self._model["schema"]["sparse"]
        return [
            (f, tables[f["name"]]) for f in sparse if f["type"] == "ids" and f["name"] in tables
        ]

    @functools.cached_property
    def _recurring(self) -> set[str]:
        """The others' ids seldom came twice in the schema's sample, so new ones are no surprise."""
        rows = self._model["schema"]["sampled_rows"]
        return {
            f["name"]
            for f, _ in self._features
            if f.get("distinct", 0) <= 0.8 * rows * f["length"] * (1 - f.get("empty", 0))
        }
