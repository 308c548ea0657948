"""The role of each column, and the statistics that its transform uses."""

import copy
from collections.abc import Sequence
from typing import Any

from .split import Expected

ROLES = ("labels", "dense", "sparse", "ignored")


class Schema:
    """What a model reads. Get one from `Dataset.schema`; it is saved with the model."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def _names(self, role: str) -> tuple[str, ...]:
        return tuple(column["name"] for column in self._settings[role])

    @property
    def labels(self) -> tuple[str, ...]:
        return self._names("labels")

    @property
    def dense(self) -> tuple[str, ...]:
        """Columns of numbers, which the network reads directly."""
        return self._names("dense")

    @property
    def sparse(self) -> tuple[str, ...]:
        """Columns of ids or of lists of ids, which are looked up in tables."""
        return self._names("sparse")

    @property
    def ignored(self) -> tuple[str, ...]:
        return self._names("ignored")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(tuple(self._settings["columns"]))

    def __repr__(self) -> str:
        return f"Schema({', '.join(f'{role}={self._names(role)}' for role in ROLES)})"

    def __str__(self) -> str:
        """One line for each group of columns that have a role for the same reason."""
        lines = []
        for role in ROLES:
            by_reason: dict[str, list[str]] = {}
            for column in self._settings[role]:
                by_reason.setdefault(column["reason"], []).append(column["name"])
            for reason, names in by_reason.items():
                listed = _with_ranges(names, self._settings["columns"])
                lines.append(f"{role.removesuffix('s'):8}{listed} ({reason})")
        return "\n".join(lines)

    def _describe(self) -> list[dict[str, Any]]:
        """A record for each column, in the data's order."""
        by_name = {
            column["name"]: {"role": role.removesuffix("s"), **copy.deepcopy(column)}
            for role in ROLES
            for column in self._settings[role]
        }
        return [by_name[name] for name in self._settings["columns"]]

    def _read_columns(self, labelled: bool) -> list[str]:
        return [*(self.labels if labelled else ()), *self.dense, *self.sparse]

    def _expected(self) -> Expected:
        return Expected(tuple(self._settings["columns"]), self.labels, complete=True)


def _with_ranges(names: Sequence[str], columns: Sequence[str]) -> str:
    place = {name: i for i, name in enumerate(columns)}
    runs: list[list[str]] = []
    for name in names:
        if not runs or place[name] != place[runs[-1][-1]] + 1:
            runs.append([])
        runs[-1].append(name)
    return ", ".join(f"{run[0]}..{run[-1]}" if len(run) > 3 else ", ".join(run) for run in runs)
