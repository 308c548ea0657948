"""Gives a trained model's schema more features and fewer. Those that stay keep their statistics."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

from ..._base.face import inner
from ..formats.source import Source
from ..formats.split import Split, folded
from .choices import Choices, Feature
from .description import Description
from .inference import infer_schema
from .statistics import feature_name
from .tasks import task_of

Entry = dict[str, Any]

UNNAMED = "new, and not named with --dense or --sparse"


def _own_columns(feature: Entry) -> list[str]:
    return [feature[name] for name in ("column", "weights") if name in feature]


def _columns(feature: Entry) -> list[str]:
    return [name for each in (feature, *feature.get("crossed", ())) for name in _own_columns(each)]


def _within(name: str, columns: Collection[str]) -> bool:
    """`columns` are folded. The forms of a vector are named after it."""
    return folded(name) in columns or folded(name.rpartition(".")[0] or name) in columns


def _lacks(split: Split, column: str) -> bool:
    """Rows that name their own columns may start without one."""
    if split.open_ended or split.has(column):
        return False
    return not (split.file and column in split.file.partitions(whole_path=True))


class SchemaRevision:
    """`settings` are the new schema's. They equal the old ones until something changes."""

    def __init__(self, old: Description) -> None:
        self._old, self.settings = old, copy.deepcopy(old.settings)
        self.added: dict[str, list[Entry]] = {"dense": [], "sparse": []}
        self.dropped: list[str] = []

    def _features(self) -> list[Entry]:
        return [*self.settings["dense"], *self.settings["sparse"]]

    def absent(self, source: Source, choices: Choices) -> list[str]:
        """The columns that features read and no file has. Without a header, none can be told."""
        if choices.select.by_place:
            return []
        read = dict.fromkeys(name for each in self._features() for name in _columns(each))
        made = self._old.history and self._old.history["column"]
        lacking = [name for name in read if name != made and _lacks(choices.first, name)]
        splits = source.splits(self._old.expected()) if lacking else []
        return [name for name in lacking if all(_lacks(each, name) for each in splits)]

    def ignore(self, columns: Collection[str], declared: Sequence[Feature] = ()) -> None:
        """A cross goes with its parts, unless it is `declared`, or was made of ignored columns."""
        already = set(map(folded, self._old.names("ignored")))
        self.drop(
            [x for x in columns if folded(x) not in already], set(map(feature_name, declared))
        )

    def drop(self, columns: Collection[str], spared: Collection[str] = ()) -> None:
        gone = set(map(folded, columns))
        going = [
            each
            for each in self._features()
            if each["name"] not in spared and any(_within(name, gone) for name in _columns(each))
        ]
        names = [each["name"] for each in going]
        self.dropped += names
        for role in ("dense", "sparse"):
            self.settings[role] = [x for x in self.settings[role] if x["name"] not in names]
        if (weight := self.settings["weight"]) and folded(weight) in gone:
            self.settings["weight"] = None
        elif not going:
            return
        own = self.settings["choices"]
        own["roles"] = {
            name: role for name, role in own["roles"].items() if folded(name) not in gone
        }
        own["features"] = [
            each
            for each in own["features"]
            if folded(each.get("column", "")) not in gone
            and (each.get("name") or "*".join(each.get("features", ()))) not in names
        ]
        self._list_ignored(self.settings["columns"], "dropped")

    def add(self, source: Source, choices: Choices, threads: int) -> None:
        """Those of the given features that the model lacks."""
        known = {each["name"]: each for each in self._features()}
        read = {folded(name) for each in known.values() for name in _own_columns(each)}
        roles = {
            name: role
            for name, role in choices.roles.items()
            if role in ("dense", "sparse") and folded(name) not in read and name not in known
        }
        declared = [each for each in choices.features if feature_name(each) not in known]
        if roles or declared:
            found = inner(infer_schema(source, _narrowed(choices, roles, declared), threads))
            names = set(map(feature_name, declared))
            for role in self.added:
                self.added[role] = [
                    x
                    for x in found.settings[role]
                    if x["name"] in names or (x.get("column") in roles and x["name"] not in known)
                ]
                self.settings[role] += self.added[role]
            for each in self.added["sparse"]:
                if "crossed" in each:
                    each["crossed"] = [known.get(part["name"], part) for part in each["crossed"]]
            chosen = copy.copy(choices)
            chosen.labels, chosen.features = [], declared
            self.settings["choices"]["roles"] |= roles
            self.settings["choices"]["features"] += chosen.record()["features"]
        if choices.weight and folded(choices.weight) != folded(self.settings["weight"] or ""):
            self.settings["weight"] = choices.weight
        if self.settings != self._old.settings:
            self._take_columns(choices)
            if added := [name for each in source.additions for name in each.names]:
                self.settings["added"] = sorted({*self.settings.get("added", ()), *added})

    def _take_columns(self, choices: Choices) -> None:
        columns, old = choices.select.names, self._old.columns
        if choices.select.by_place and len(columns) < len(old):
            return  # The reader refuses the file, since any column may be the missing one.
        self._list_ignored(columns, UNNAMED)
        for each in self.settings["ignored"]:
            if each["reason"] == UNNAMED and each["name"] in choices.ignored:
                each["reason"] = "as given"
        # Rows that name their own columns need not show them all.
        own = [name for name in old if name not in columns and self._is_read(name)]
        self.settings["columns"] = [*columns, *own]

    def _is_read(self, column: str) -> bool:
        names = [name for each in self._features() for name in _own_columns(each)]
        names += [each["column"] for each in self.settings["labels"]]
        return any(_within(x, {folded(column)}) for x in [*names, self.settings["weight"]] if x)

    def _list_ignored(self, columns: Sequence[str], reason: str) -> None:
        """A column that has left the data stays listed, so that --ignore may still name it."""
        reasons = {each["name"]: each["reason"] for each in self.settings["ignored"]}
        names = [*(name for name in reasons if name not in columns), *columns]
        self.settings["ignored"] = [
            {"name": name, "reason": reasons.get(name, reason)}
            for name in names
            if not self._is_read(name)
        ]

    def thin(self, rate: float) -> None:
        """Sets the share of negative rows that training keeps."""
        if rate < 1 and [task_of(each).has_negatives for each in self._old.labels] != [True]:
            raise ValueError("negative_rate needs one label, whose values are all 0 or 1")
        self.settings["negative_rate"] = self.settings["choices"]["negative_rate"] = rate

    def with_both(self) -> dict[str, Any]:
        """A schema that has the dropped features as well as the added ones."""
        return self.settings | {
            role: self._old.settings[role] + added for role, added in self.added.items()
        }


def _narrowed(choices: Choices, roles: dict[str, str], declared: list[Feature]) -> Choices:
    """Choices under which only the new columns are looked at. A cross may name any feature."""
    if any(hasattr(each, "features") for each in declared):
        return choices
    narrow = copy.copy(choices)
    used = {getattr(each, name, None) for each in declared for name in ("column", "weights")}
    labels = {each.column: "label" for each in choices.labels_to_learn}
    others = [name for name in choices.select.names if name not in used]
    narrow.roles, narrow.features = dict.fromkeys(others, "ignored") | labels | roles, declared
    return narrow
