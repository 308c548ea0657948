"""The schema of a retrieval model: the user's features, and then the item's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from ..._base.face import inner
from ..._base.messages import listed
from ..._base.versions import check_version
from ..formats.leaves import leaves
from ..formats.split import folded
from ..reading.dataset import Dataset
from ..schema.schema import Schema
from ..side_table import SideTable
from .columns import IdColumn
from .log import attributes
from .sorting import EventColumns

VERSION = 1
SIDES = ("user", "item")
Sides = dict[str, list[SideTable]]  # by one of `SIDES`


@dataclass(frozen=True)
class Shape:
    """Reads the member `events` of such a schema."""

    settings: dict[str, Any]

    @classmethod
    def of(cls, schema: Schema) -> "Shape":
        if not inner(schema).of_events:
            raise ValueError(
                "this needs a two_tower or sasrec model, made from the schema of embertide.Events"
            )
        check_version("this model's log", inner(schema).settings["events"]["version"], VERSION)
        return cls(inner(schema).settings)

    @cached_property
    def columns(self) -> EventColumns:
        own, sparse = self.settings["events"], {f["name"]: f for f in self.settings["sparse"]}
        user, item = (IdColumn(own[side], sparse[own[side]]["by_value"]) for side in SIDES)
        return EventColumns(user, item, own["time"], own["time_format"])

    @property
    def history(self) -> str:
        return str(self.settings["sparse"][0]["name"])

    @property
    def length(self) -> int:
        """The most items of a history that the model reads."""
        return int(self.settings["events"]["history_length"])

    def features(self, side: str, role: str) -> list[dict[str, Any]]:
        """Those of one of the `SIDES` that are "dense" or "sparse"."""
        count = self.settings["events"]["user_features"][role]
        return list(self.settings[role][:count] if side == "user" else self.settings[role][count:])

    def attributes(self, side: str, role: str) -> list[str]:
        ids = {"user": 2, "item": 1}[side] if role == "sparse" else 0
        return [each["name"] for each in self.features(side, role)[ids:]]

    def part(self, side: str) -> Schema:
        """That of one side's rows, without a label."""
        own = {role: self.features(side, role) for role in ("dense", "sparse")}
        return Schema(self.settings | own | {"labels": []})


def by_side(tables: Sequence[SideTable], columns: EventColumns) -> Sides:
    names = {folded(columns.user.name): "user", folded(columns.item.name): "item"}
    sides: Sides = {side: [] for side in SIDES}
    taken = set(map(folded, columns.names))
    for table in tables:
        if folded(table.name) not in names:
            raise ValueError(
                f"a side table is joined on its first column, which must be "
                f"{columns.user.name!r} or {columns.item.name!r}, not {table.name!r}"
            )
        own = table.table.column_names[1:]
        if twice := [name for name in own if folded(name) in taken]:
            raise ValueError(f"the events and their side tables have {listed(twice)} twice")
        taken |= set(map(folded, own))
        sides[names[folded(table.name)]].append(table)
    return sides


def describe(
    columns: EventColumns,
    every: Sequence[str],
    ids: dict[str, pa.Array],
    sides: Sides,
    roles: dict[str, Any],
    length: int,
) -> Schema:
    """`every` are the log's columns, and `ids` each side's in a sample of its rows. `roles` are
    the arguments of a `Dataset` that say what the attributes are."""
    user, item = columns.user, columns.item
    joined = {side: attributes(sides[side], ids[side]) for side in SIDES}
    found = _of_attributes(joined["user"] | joined["item"], roles)
    of_user = {leaf.path[0] for leaf in leaves(pa.table(joined["user"]).schema)}

    def own(role: str, side: str) -> list[dict[str, Any]]:
        return [each for each in found[role] if _side(each, of_user) == side]

    history = _ids(f"{item.name}_history", item.by_value, "the user's earlier items")
    history |= {"table": item.name, "is_list": True, "length": length}
    users = [history, _ids(user.name, user.by_value, "the user"), *own("sparse", "user")]
    items = [_ids(item.name, item.by_value, "the item"), *own("sparse", "item")]
    if history["name"] in (user.name, *found["columns"]):
        raise ValueError(f"the model's history is named {history['name']!r}; rename that column")
    label = {"name": f"next_{item.name}", "column": f"next_{item.name}", "loss_weight": 1.0}
    unread = [name for name in every if name not in columns.names]
    return Schema(
        found
        | {
            "columns": [*every, history["name"], *found["columns"]],
            "labels": [label | {"task": "regression", "loss": "given", "reason": _order(columns)}],
            "dense": [*own("dense", "user"), *own("dense", "item")],
            "sparse": [*users, *items],
            "ignored": [{"name": name, "reason": "of the event itself"} for name in unread]
            + found["ignored"],
            "sampled_rows": len(ids["user"]),
            "events": {
                "version": VERSION,
                "columns": list(every),
                "user": user.name,
                "item": item.name,
                "time": columns.time,
                "time_format": columns.time_format,
                "history_length": length,
                "user_features": {"dense": len(own("dense", "user")), "sparse": len(users)},
            },
        }
    )


def _order(columns: EventColumns) -> str:
    return "in the files' order" if columns.time is None else f"in order of {columns.time}"


def _ids(name: str, by_value: bool, reason: str) -> dict[str, Any]:
    settings = {"name": name, "type": "ids", "column": name, "by_value": by_value}
    return settings | {"length": 1, "is_list": False, "reason": reason}


def _of_attributes(sample: dict[str, pa.Array], roles: dict[str, Any]) -> dict[str, Any]:
    if sample:
        return inner(Dataset(sample, world_size=1, **roles).schema).settings
    for name in (name for name, given in roles.items() if given):
        raise ValueError(f"{name} is for the columns of side tables, and there are none")
    return {role: [] for role in ("columns", "dense", "sparse", "ignored")} | {
        "weight": None,
        "negative_rate": 1.0,
        "decimal": None,
        "choices": {"roles": {}, "features": [], "negative_rate": 1.0},
    }


def _side(feature: dict[str, Any], of_user: set[str]) -> str:
    columns = [each["column"] for each in feature.get("crossed", [feature])]
    owners = {bool({name, name.partition(".")[0]} & of_user) for name in columns}
    if len(owners) > 1:
        raise ValueError(
            f"{feature['name']!r} crosses a user's column with an item's, but the two meet only in "
            "the score"
        )
    return "user" if owners.pop() else "item"
