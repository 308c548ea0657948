"""What is behind a `Schema`: its JSON, and all that follows from that."""

import copy
import json
from dataclasses import dataclass
from typing import Any

from ..formats.options import Expected
from ..formats.split import folded
from .times import is_time

ROLES = ("labels", "dense", "sparse", "ignored")

_TO_CHANGE = (
    "--init-from and embertide.revise add and drop features, and to read a column in another way, "
    "declare a feature of it with a new name, or drop it in one run and add it in the next"
)
_NEW_LABEL = "another label needs a new model, whose tables can start as pretrained from this one's"


@dataclass
class Description:
    """`settings` are what a model saves. `labels`, `dense` and `sparse` have a record each."""

    settings: dict[str, Any]

    def __post_init__(self) -> None:
        self.labels: list[dict[str, Any]] = self.settings["labels"]
        self.dense: list[dict[str, Any]] = self.settings["dense"]
        self.sparse: list[dict[str, Any]] = self.settings["sparse"]
        self.columns: list[str] = self.settings["columns"]
        self.weight: str | None = self.settings["weight"]
        self.negative_rate: float = self.settings["negative_rate"]

    @property
    def history(self) -> dict[str, Any] | None:
        """How the column of each user's earlier items is made, if a feature reads one."""
        found: dict[str, Any] = self.settings.get("history", {})
        read = found and any(each.get("column") == found["column"] for each in self.sparse)
        return found if read else None

    @property
    def of_events(self) -> bool:
        """Whether it is for a model that recommends."""
        return "events" in self.settings

    def names(self, role: str) -> tuple[str, ...]:
        return tuple(feature["name"] for feature in self.settings[role])

    def features(self) -> list[dict[str, Any]]:
        found = [
            {"role": role.removesuffix("s"), "column": each["name"], **copy.deepcopy(each)}
            for role in ROLES
            for each in self.settings[role]
        ]
        weight = {
            "role": "weight",
            "name": self.weight,
            "column": self.weight,
            "reason": "as given",
        }
        return found + [weight] * bool(self.weight)

    def records(self) -> list[dict[str, Any]]:
        """A record for each feature and each column that is left out, in the data's order."""
        place = {name: i for i, name in enumerate(self.columns)}
        found = sorted(self.features(), key=lambda each: place.get(each["column"], len(place)))
        for each in found:
            if each.get("width") == 1:
                each |= {name: each[name][0] for name in ("missing", "mean", "std")}
        return found

    def engine_json(self, division: dict[str, Any] | None, group: str | None) -> str:
        """As the engine reads it for one purpose. The group is one more sparse feature."""
        sparse = self.sparse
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
        return json.dumps(self.settings | {"sparse": sparse, "division": division})

    def row_cells(self) -> int:
        """About how many values a decoded row has."""
        widths = [each["width"] for each in self.dense]
        return int(len(self.labels) + bool(self.weight) + sum(widths) + self.row_keys())

    def row_keys(self) -> int:
        return sum(each["length"] for each in self.sparse)

    def expected(self) -> Expected:
        """Of the files themselves, so without the columns that joins and a history have added."""
        added = self.settings.get("added", ())
        own = [name for name in self.columns if name not in added]
        last = [each for each in self.settings["ignored"] if each["name"] not in added][-1:]
        trailing = last == [{"name": f"c{len(own) - 1}", "reason": "empty in the sample"}]
        names = tuple(own[: len(own) - trailing])
        return Expected(names, self.names("labels"), True, trailing, self.settings["decimal"])

    def check_choices(self, choices: dict[str, Any]) -> None:
        """Data is read by a model's own schema, so what is said of it must agree with that."""
        own = self.settings["choices"]
        labels = [name for name, role in choices["roles"].items() if role == "label"]
        if labels and list(map(folded, labels)) != list(map(folded, self.names("labels"))):
            raise ValueError(
                f"the data's label is {', '.join(labels)}, "
                f"but the model's is {', '.join(self.names('labels'))}; {_NEW_LABEL}"
            )
        roles = {(each["role"], folded(each["column"])) for each in self.features()}
        for name, role in choices["roles"].items():
            known = name in self.columns or role != "ignored"
            if known and (role, folded(name)) not in roles:
                raise ValueError(
                    f"column {name!r} is given as {role}, but the model's is not; {_TO_CHANGE}"
                )
        for feature in choices["features"]:
            if feature not in own["features"]:
                what = feature.get("column") or "*".join(feature["features"])
                way = _NEW_LABEL if feature["type"] == "label" else _TO_CHANGE
                raise ValueError(
                    f"the model was not made with this {feature['type']} of {what!r}; {way}"
                )
        if choices["negative_rate"] not in (1, own["negative_rate"]):
            raise ValueError(
                f"the model's negative_rate is {own['negative_rate']}, and cannot change here; "
                "--init-from and embertide.revise take another"
            )

    def list_columns(self) -> set[str]:
        """Those whose rows are lists, and not text that holds one."""
        return {
            column
            for each in self.dense + self.sparse
            if (each.get("is_list") or each.get("width", 1) > 1) and not each.get("split")
            for column in (each.get("column"), each.get("weights"))
            if column is not None
        }
