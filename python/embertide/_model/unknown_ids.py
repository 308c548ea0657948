"""Tells when the rows that are scored have ids that the model never met."""

import functools
import json
from collections.abc import Callable
from typing import Any

from .._base.messages import Notes, listed

FEW_IDS = 30  # so few may all be new by chance
CAUSE = "check that they are spelled as in training, with the same type, case and prefix"


class UnknownIds:
    """It says each thing once."""

    def __init__(self, definition: Callable[[], str]) -> None:
        self._definition = definition
        self._note = Notes()

    def check(self, counts: list[tuple[int, int]], each_column: bool = True) -> None:
        """For each table, the ids and how many of them were known."""
        strange = {table for table, (ids, known) in enumerate(counts) if known * 100 < ids}
        if not strange:
            return
        filled = [(f, tables) for f, tables in self._features if counts[min(tables)][0]]
        unknown = [(f, counts[min(tables)][0]) for f, tables in filled if tables <= strange]
        names = [f["name"] for f, ids in unknown if len(unknown) == len(filled) or ids >= FEW_IDS]
        if len(unknown) < len(filled):
            names = [name for name in names if each_column and name in self._recurring]
        if names:
            self._note(
                f"over 99% of the ids in {listed(names)} are unknown to the model, "
                f"and count for nothing; {CAUSE}"
            )

    @functools.cached_property
    def _model(self) -> Any:
        return json.loads(self._definition())

    @functools.cached_property
    def _features(self) -> list[tuple[dict[str, Any], set[int]]]:
        """Those whose ids come straight from a column, with the tables that they read."""
        places = {table["name"]: place for place, table in enumerate(self._model["tables"])}
        tables: dict[str, set[int]] = {}
        for each in self._model["inputs"]:
            for field in each.get("fields", [each] * ("table" in each)):
                tables.setdefault(field["feature"], set()).add(places[field["table"]])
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
