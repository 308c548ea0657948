"""What the user asks of a history, and what a schema says of it."""

from dataclasses import dataclass
from typing import Any, Self

from ..._base.face import inner
from ...features import Ids
from ..event_columns import time_format
from ..formats.source import Source
from ..formats.split import folded
from ..schema.choices import Choices, used_columns
from ..schema.description import Description
from ..schema.sample import take_sample
from ..schema.schema import Schema
from ..schema.statistics import sparse_settings

DEFAULT_LENGTH = 50
MOST_LENGTH = 10_000
_OF_ITEM = ("dim", "hash_size", "offset", "by_value", "distinct")


@dataclass(frozen=True)
class Timeline:
    """The columns, as the data spells them."""

    user: str
    item: str
    time: str
    length: int | None

    @classmethod
    def of(
        cls,
        choices: Choices,
        user: str | None,
        item: str | None,
        time: str | None,
        length: int | None,
    ) -> Self | None:
        """It makes ids of the user and the item, unless the choices say what they are."""
        if (user, item, time, length) == (None,) * 4:
            return None
        if user is None or item is None or time is None:
            raise ValueError(
                "a history needs --user, --item and --time, which tell what came before each row"
            )
        names = list(map(choices.select.one, (user, item, time)))
        if len(set(names)) < len(names):
            raise ValueError("--user, --item and --time must be three different columns")
        made = cls(names[0], names[1], names[2], length)
        if choices.first.has(made.column):
            raise ValueError(
                f"the data has a column {made.column!r} already; "
                "to use it, leave out --user, --item and --time"
            )
        if choices.first.once:
            raise ValueError("a stream that can be read only once cannot be given a history")
        declared = {name for each in choices.features for name in used_columns(each)}
        for name in (made.user, made.item):
            if name not in declared:
                choices.roles.setdefault(name, "sparse")
        return made

    @property
    def column(self) -> str:
        return f"{self.item}_history"

    def check_against(self, schema: Description) -> None:
        if not (own := schema.history):
            raise ValueError("the model was made without a history, and only a new one can have it")
        given = {"user": self.user, "item": self.item, "time": self.time, "length": self.length}
        for name, value in given.items():
            if value is not None and folded(str(value)) != folded(str(own[name])):
                raise ValueError(
                    f"the model's history has the {name} {own[name]!r}, not {value!r}, "
                    "which cannot change"
                )

    def added_to(self, schema: Schema, source: Source, choices: Choices) -> Schema:
        """The history is a list of ids that reads the item's table."""
        settings, columns = inner(schema).settings, [self.user, self.item, self.time]
        sample = take_sample(source.splits(choices.expected, columns), columns)
        user = sparse_settings(Ids(self.user), sample)
        ids = [each for each in settings["sparse"] if each["type"] == "ids"]
        item = next((each for each in ids if each["column"] == self.item), None)
        if item is None:
            raise ValueError(f"a history holds ids of {self.item!r}, so that must be read as ids")
        for each in (user, item):
            if each["is_list"] or "split" in each:
                raise ValueError(f"a history needs one id in each row of {each['column']!r}")
        of_time = (each for each in settings["sparse"] if each.get("column") == self.time)
        known = [each["format"] for each in of_time if "format" in each]
        way = "to settle it, declare Hour or Weekday with a format"
        form = known[0] if known else time_format(self.time, sample.columns[self.time], way)
        length = self.length or DEFAULT_LENGTH
        history = {
            "column": self.column,
            "user": self.user,
            "item": self.item,
            "time": self.time,
            "length": length,
            "format": form,
            "by_value": [user["by_value"], item["by_value"]],
        }
        feature: dict[str, Any] = {name: item[name] for name in _OF_ITEM if name in item} | {
            "name": self.column,
            "type": "ids",
            "column": self.column,
            "table": item.get("table", item["name"]),
            "is_list": True,
            "length": length,
            "max_length": length,
            "keep": "last",
            "reason": f"up to {length} earlier items of the same {self.user!r}",
        }
        return Schema(
            settings
            | {"history": history, "sparse": [*settings["sparse"], feature]}
            | {name: [*settings.get(name, ()), self.column] for name in ("columns", "added")}
        )
