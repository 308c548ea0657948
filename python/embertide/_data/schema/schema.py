"""What a model reads, and how each feature follows from the raw columns."""

import json
from collections.abc import Sequence
from typing import Any

from ... import _core
from ..._base.face import Face
from ..._base.markup import in_notebook
from .description import ROLES, Description
from .display import features_grid, schema_text
from .selection import range_doubt


class Schema(Face[Description]):
    """What a model reads. Get one from `Dataset.schema`; it is saved with the model."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(Description(settings))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the bare settings."""
        self._inner = state.get("_inner") or Description(state["_settings"])

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the labels."""
        return self._inner.names("labels")

    @property
    def outputs(self) -> tuple[str, ...]:
        """What `predict`'s columns are: each label, or `label=class` for each of its classes."""
        return tuple(_core.output_names(json.dumps(self._inner.labels)))

    @property
    def weight(self) -> str | None:
        """The column that weighs each row's loss."""
        return self._inner.weight

    @property
    def dense(self) -> tuple[str, ...]:
        """The names of the numbers and vectors, which the network reads directly."""
        return self._inner.names("dense")

    @property
    def sparse(self) -> tuple[str, ...]:
        """The names of the ids and lists of ids, which are looked up in tables."""
        return self._inner.names("sparse")

    @property
    def ignored(self) -> tuple[str, ...]:
        """The names of the columns that the model does not read."""
        return self._inner.names("ignored")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._inner == other._inner

    def __hash__(self) -> int:
        return hash(tuple(self._inner.columns))

    def __repr__(self) -> str:
        return f"Schema({', '.join(f'{role}={self._inner.names(role)}' for role in ROLES)})"

    def _repr_html_(self) -> str:
        grid = features_grid(self._inner)._replace(title="")
        return in_notebook(f"Schema: {schema_text(self._inner)}", [grid])

    def __str__(self) -> str:
        """One line for each group of features that have a role for the same reason."""
        groups: dict[tuple[str, str], list[str]] = {}
        for each in self._inner.features():
            groups.setdefault((each["role"], each["reason"]), []).append(each["name"])
        return "\n".join(
            f"{role:8}{_with_ranges(names, self._inner.columns)} ({reason})"
            for (role, reason), names in groups.items()
        )


def _with_ranges(names: Sequence[str], columns: Sequence[str]) -> str:
    place = {name: i for i, name in enumerate(columns)}
    runs: list[list[str]] = []
    for name in names:
        if not runs or place.get(name, -3) != place.get(runs[-1][-1], -3) + 1:
            runs.append([])
        runs[-1].append(name)
    return ", ".join(
        f"{run[0]}..{run[-1]}" if len(run) > 3 and not range_doubt(run, columns) else ", ".join(run)
        for run in runs
    )
