"""What a model reads, and how each feature follows from the raw columns."""

import copy
import json
from collections.abc import Sequence
from typing import Any

from ..formats.options import Expected
from ..formats.split import folded
from .selection import range_doubt
from .times import is_time

ROLES = ("labels", "dense", "sparse", "ignored")


class Schema:
    """What a model reads. Get one from `Dataset.schema`; it is saved with the model."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def _names(self, role: str) -> tuple[str, ...]:
        return tuple(feature["name"] for feature in self._settings[role])

    @property
    def labels(self) -> tuple[str, ...]:
        return self._names("labels")

    @property
    def outputs(self) -> tuple[str, ...]:
        """What `predict`'s columns are: each label, or `label=class` for each of its classes."""
        return tuple(
            label["name"] + end
            for label in self._settings["labels"]
            for end in [f"={each}" for each in label.get("classes", ())] or [""]
        )

    def _output_widths(self) -> list[int]:
        return [len(label.get("classes", "1")) for label in self._settings["labels"]]

    @property
    def weight(self) -> str | None:
        """The column that weighs each row's loss."""
        name: str | None = self._settings["weight"]
        return name

    @property
    def dense(self) -> tuple[str, ...]:
        """Numbers and vectors, which the network reads directly."""
        return self._names("dense")

    @property
    def sparse(self) -> tuple[str, ...]:
        """Ids and lists of ids, which are looked up in tables."""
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
        """One line for each group of features that have a role for the same reason."""
        groups: dict[tuple[str, str], list[str]] = {}
        for each in self._features():
            groups.setdefault((each["role"], each["reason"]), []).append(each["name"])
        return "\n".join(
            f"{role:8}{_with_ranges(names, self._settings['columns'])} ({reason})"
            for (role, reason), names in groups.items()
        )

    def _features(self) -> list[dict[str, Any]]:
        found = [
            {"role": role.removesuffix("s"), "column": each["name"], **copy.deepcopy(each)}
            for role in ROLES
            for each in self._settings[role]
        ]
        weight = {
            "role": "weight",
            "name": self.weight,
            "column": self.weight,
            "reason": "as given",
        }
        return found + [weight] * bool(self.weight)

    def _describe(self) -> list[dict[str, Any]]:
        """A record for each feature and each column that is left out, in the data's order."""
        place = {name: i for i, name in enumerate(self._settings["columns"])}
        found = sorted(self._features(), key=lambda each: place.get(each["column"], len(place)))
        for each in found:
            if each.get("width") == 1:
                each |= {name: each[name][0] for name in ("missing", "mean", "std")}
        return found

    def _json(self, division: dict[str, Any] | None, group: str | None) -> str:
        """As the engine reads it for one purpose. The group is one more sparse feature."""
        sparse = self._settings["sparse"]
        if group is not None:
            plain = {"name": group, "type": "ids", "column": group, "by_value": True}
            sparse = [
                *sparse,
                next((each for each in sparse if each["name"] == group), plain)
                | {"hash_size": None},
            ]
        formats = {each["column"]: each["format"] for each in sparse if "format" in each}
        if division and (found := formats.get(division.get("column"))):
            division = division | {"format": found if is_time(division["from"], found) else ""}
        return json.dumps(self._settings | {"sparse": sparse, "division": division})

    def _row_cells(self) -> int:
        """About how many values a decoded row has."""
        widths = [each["width"] for each in self._settings["dense"]]
        return int(len(self.labels) + bool(self.weight) + sum(widths) + self._row_keys())

    def _row_keys(self) -> int:
        return sum(each["length"] for each in self._settings["sparse"])

    def _expected(self) -> Expected:
        names, last = self._settings["columns"], self._settings["ignored"][-1:]
        trailing = last == [{"name": f"c{len(names) - 1}", "reason": "empty in the sample"}]
        names = tuple(names[: len(names) - trailing])
        return Expected(names, self.labels, True, trailing, self._settings["decimal"])

    def _check_choices(self, choices: dict[str, Any]) -> None:
        """Data is read by a model's own schema, so what is said of it must agree with that."""
        own = self._settings["choices"]
        labels = [name for name, role in choices["roles"].items() if role == "label"]
        if labels and list(map(folded, labels)) != list(map(folded, self.labels)):
            raise ValueError(
                f"the data's label is {', '.join(labels)}, "
                f"but the model's is {', '.join(self.labels)}"
            )
        roles = {(each["role"], folded(each["column"])) for each in self._features()}
        for name, role in choices["roles"].items():
            known = name in self._settings["columns"] or role != "ignored"
            if known and (role, folded(name)) not in roles:
                raise ValueError(f"column {name!r} is given as {role}, but the model's is not")
        for feature in choices["features"]:
            if feature not in own["features"]:
                what = feature.get("column") or "*".join(feature["features"])
                raise ValueError(f"the model was not made with this {feature['type']} of {what!r}")
        if choices["negative_rate"] not in (1, own["negative_rate"]):
            raise ValueError(
                f"the model's negative_rate is {own['negative_rate']}, and cannot change"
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
