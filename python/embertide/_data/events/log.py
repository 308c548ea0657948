"""Events, sorted and grouped by user. docs/formats.md has the two tables."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ... import _core
from ..event_columns import row_keys
from ..formats.sorted_runs import Keys
from ..formats.split import Split
from ..side_table import SideTable
from .lists import Lists, Mask, Places

GROUP_USERS = 8192


@dataclass(frozen=True)
class Users:
    """Some users and their items. A null id is nobody that a table could know."""

    keys: Keys
    ids: pa.Array
    lists: Lists

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, chosen: Places | Mask) -> "Users":
        places = np.arange(len(self))[chosen]
        return Users(self.keys[places], self.ids.take(places), self.lists.take(places))

    def having(self, lists: Lists) -> "Users":
        return Users(self.keys, self.ids, lists)


@dataclass(frozen=True)
class Log:
    users: SideTable  # key, id, items
    items: SideTable  # key, id, count

    @classmethod
    def of_model(cls, model: _core.Model | _core.Predictor) -> Self:
        if (users := model.attachment("users")) is None:
            raise ValueError("the model has no items until it is trained; call fit")
        return cls(SideTable(users, mapped=True), SideTable(model.attachment("items")))

    def attach_to(self, model: _core.Model) -> None:
        model.attach("users", self.users.path)
        model.attach("items", self.items.path)

    @cached_property
    def counts(self) -> Places:
        """Each item's events. One that only a side table names has none."""
        return np.asarray(self.items.table["count"], np.int64)

    @property
    def groups(self) -> range:
        """The first user of each group that `group` gives."""
        return range(0, len(self.users.keys), GROUP_USERS)

    def group(self, first: int) -> Users:
        rows = self.users.table[first : first + GROUP_USERS]
        ids, items = (pa.concat_arrays(rows[name].chunks) for name in ("id", "items"))
        found = Users(self.users.keys[first : first + len(rows)].copy(), ids, Lists.of(items))
        self.users.release()
        return found

    def __iter__(self) -> Iterator[Users]:
        return map(self.group, self.groups)

    def lists_of(self, keys: Keys) -> Lists:
        """Empty for a user who has no events."""
        return Lists.of(self.users.gather(keys, ["items"], frugal=len(keys) > 1)[0]["items"])

    def places_of(self, keys: Keys) -> Places:
        """Of items, and -1 for one that is not here."""
        places, found = self.items.find(keys)
        return np.where(found, places, -1)

    def item_ids(self, places: Places) -> pa.Array:
        return self.items.rows(places, np.ones(len(places), bool), ["id"])["id"]

    def digest(self) -> str:
        total = hashlib.sha256(self.items.keys.data)
        for users in self:
            for each in (users.keys, users.lists.offsets, users.lists.items):
                total.update(each.data)
        return total.hexdigest()[:16]


def rows_for(side: SideTable, ids: pa.Array) -> tuple[Places, Mask]:
    """By their spelling, since a side table has its own rule for the keys of text."""
    keys, counts = row_keys(ids, Split.text, side.by_value)
    places, known = side.find(keys)
    return places, known & (counts == 1)


def attributes(sides: Sequence[SideTable], ids: pa.Array) -> dict[str, Any]:
    """The side tables' columns for each id, null where one has no row."""
    found: dict[str, Any] = {}
    for side in sides:
        rows = side.rows(*rows_for(side, ids), side.table.column_names[1:])
        found |= dict(zip(rows.schema.names, rows.columns, strict=True))
        if len(ids) > 1:
            side.release()
    return found
