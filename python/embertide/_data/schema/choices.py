"""What the user said of the columns, checked against the first file."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..._base.messages import Notes
from ...features import Buckets, Cross, Hour, Ids, Label, Number, Weekday
from ..formats.columnar import ParquetSplit
from ..formats.file_list import Metadata, read_metadata
from ..formats.options import Expected
from ..formats.packed import PackedSplit
from ..formats.source import Source
from ..formats.split import Split
from .selection import Columns, Selector, plain_names, terms

Feature: TypeAlias = Number | Ids | Buckets | Hour | Weekday | Cross
Labels: TypeAlias = str | Label | Sequence[str | Label] | None

KINDS = {
    kind.__name__.lower(): kind for kind in (Label, Number, Ids, Buckets, Hour, Weekday, Cross)
}


def kind_of(feature: Feature | Label) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(feature, kind))


class Choices:
    def __init__(
        self,
        source: Source,
        label: Labels,
        roles: dict[str, Columns],
        features: Sequence[Feature | Label],
        weight: str | None,
        negative_rate: float,
        expected: Expected,
    ) -> None:
        """`roles` has the lists `dense`, `sparse` and `ignored`."""
        declared, self.expected = _declarations(label, features), expected
        self.first = source.first(self.expected)
        self.described = _metadata(self.first.bare, source.note)
        self.first.aliases = self.first.bare.aliases
        self.select = Selector(self.first)

        declared = [each for given in declared for each in self._for_each_column(given)]
        self.labels = list({e.column: e for e in declared if isinstance(e, Label)}.values())
        self.features = [each for each in declared if not isinstance(each, Label)]
        self.weight = None if weight is None else self.select.one(weight)
        self.negative_rate = negative_rate
        self.roles = {label.column: "label" for label in self.labels}
        if self.weight:
            self._give(self.weight, "weight")
        for role, columns in roles.items():
            self._give_all(columns, role)
        for feature in self.features:
            for name in used_columns(feature):
                if self.roles.get(name) == "ignored":
                    raise ValueError(f"column {name!r} is ignored, but a feature is made from it")

    @property
    def labels_to_learn(self) -> list[Label]:
        """The given ones, or else those that `_metadata.json` names."""
        described = self.described.labels if self.described else []
        return self.labels or [Label(name) for name in described if name not in self.roles]

    @property
    def ignored(self) -> list[str]:
        return [name for name, role in self.roles.items() if role == "ignored"]

    def _for_each_column(self, given: Feature | Label) -> list[Feature | Label]:
        if isinstance(given, Cross):
            return [given]
        if isinstance(given, Ids) and given.weights:
            given = dataclasses.replace(given, weights=self.select.one(given.weights))
        return [dataclasses.replace(given, column=name) for name in self.select(given.column)]

    def _give_all(self, columns: Columns, role: str) -> None:
        for name in self.select(columns):
            # A glob or a range may cover the label without meaning it.
            if self.roles.get(name) not in ("label", "weight") or name in terms(columns):
                self._give(name, role)

    def _give(self, name: str, role: str) -> None:
        if self.roles.setdefault(name, role) != role:
            raise ValueError(f"column {name!r} is listed as both {self.roles[name]} and {role}")

    def record(self) -> dict[str, Any]:
        """As JSON, for comparing with those that a saved model was made from."""
        features = [
            {"type": kind_of(each), **dataclasses.asdict(each, dict_factory=_without_no_format)}
            for each in (*self.labels, *self.features)
            if not isinstance(each, Label) or each != Label(each.column)
        ]
        plain: list[Any] = json.loads(json.dumps(features, default=float), parse_constant=str)
        return {"roles": self.roles, "features": plain, "negative_rate": self.negative_rate}


def expected_of(label: Labels, features: Sequence[Feature | Label], *named: Columns) -> Expected:
    """Every name that the user has given to a column."""
    declared = [getattr(each, "column", None) for each in _declarations(label, features)]
    return Expected(tuple(name for each in (*declared, *named) for name in plain_names(each)))


def _without_no_format(settings: list[tuple[str, Any]]) -> dict[str, Any]:
    """Models that were saved before times had a format must compare equal."""
    return {name: value for name, value in settings if (name, value) != ("format", None)}


def _metadata(first: Split, note: Notes) -> Metadata | None:
    """Its names for the columns can be used too."""
    if isinstance(first, PackedSplit):
        return first.roles
    if not isinstance(first, ParquetSplit) or not first.file or first.file.system:
        return None
    try:
        found = read_metadata([os.path.dirname(first.file.path)], first.types.names)
    except ValueError as error:
        note(f"{error}; it is not used")
        return None
    first.aliases = found.aliases if found else ()
    return found


def used_columns(feature: Feature) -> list[str]:
    """Those that are no longer inferred. The parts of a cross stay features of their own."""
    if isinstance(feature, Cross):
        return []
    weights = feature.weights if isinstance(feature, Ids) else None
    return [feature.column, weights] if weights else [feature.column]


def _declarations(label: Any, features: Any) -> list[Feature | Label]:
    labels = list(label) if isinstance(label, list | tuple) else [label] * (label is not None)
    given = list(features) if isinstance(features, list | tuple) else [features]
    for each in given:
        if not isinstance(each, tuple(KINDS.values())):
            raise TypeError(f"features must be a list of those in embertide.features, not {each!r}")
    return [*(each if isinstance(each, Label) else Label(each) for each in labels), *given]
