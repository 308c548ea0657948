"""The optimizers and tables of a model that goes on under other options."""

import dataclasses
import json
from collections import Counter
from typing import Any

from ..._base.options import Values
from ..._model.definition import matching, named_tables
from ..._tables.optimizers import OPTIMIZERS
from ..._tables.settings import as_json
from .named_model import check_decays

Entry = dict[str, Any]

_RULES = ("optimizer", "min_count", "expire_after", "rows")


def revised_optimizer(old: Entry, kind: str | None, **given: float | None) -> Entry:
    """One of the same kind keeps what is not given. One of another keeps only the decay of rows."""
    kind = kind or old["type"]
    settings = old if kind == old["type"] else {"row_decay": old.get("row_decay")}
    settings = settings | {name: value for name, value in given.items() if value is not None}
    check_decays(kind, settings.get("row_decay"))
    names = {each.name for each in dataclasses.fields(OPTIMIZERS[kind])}
    own = {name: value for name, value in settings.items() if name in names and value is not None}
    new: Entry = json.loads(json.dumps(as_json(OPTIMIZERS[kind](**own))))
    # What else a saved one has, such as a converted job's `eps_after_correction`, stays.
    return {n: v for n, v in old.items() if n not in names and kind == old["type"]} | new


class TableRevision:
    """`given` are this run's options, and `known` those that the old definition was made with."""

    def __init__(self, old: Entry, new: Entry, given: Values, known: Values) -> None:
        self._given, self._known = given, known
        self._old = {each["name"]: each for each in old["tables"]}
        self._was_frozen = set(old.get("frozen", ()))
        self._networks = old["optimizer"], new["optimizer"]
        self._names = [each["name"] for each in new["tables"]]
        for pattern in given.get("tables") or {}:
            named_tables(pattern, [*self._names, *self._old])
        self.frozen = self._frozen()
        # The store numbers its tables in this order.
        order = {name: place for place, name in enumerate(self._old)}
        tables = sorted(new["tables"], key=lambda each: order.get(each["name"], len(order)))
        self.tables = list(map(self._revised, tables))

    def _own(self, name: str, values: Values) -> Entry:
        """Of the entries of a job's `tables` that match, the last counts."""
        entries = (values.get("tables") or {}).items()
        return next((own for x, own in reversed(entries) if name in matching(x, self._names)), {})

    def pretrained(self) -> dict[str, object]:
        found = {}
        for name in self._names:
            source = self._own(name, self._given).get("pretrained")
            if source is not None and name not in self._old:
                found[name] = source
            elif source not in (None, self._own(name, self._known).get("pretrained")):
                raise ValueError(
                    f"table {name!r} has been trained, so it takes no pretrained rows; in Python, "
                    f"call assign(ids, rows) on embertide.load(...).store[{name!r}]"
                )
        return found

    def _frozen(self) -> list[str]:
        """A new table is zeros, so only its own entry can freeze it."""
        chosen = self._was_frozen
        if "freeze" in self._given:
            chosen, old = set(), list(self._old)
            for pattern in self._given["freeze"]:
                wide = matching(f"{pattern}.wide", old)
                chosen.update(wide, matching(pattern, old) if wide else named_tables(pattern, old))
        return [x for x in self._names if self._own(x, self._given).get("frozen", x in chosen)]

    def _usual(self, name: str) -> Entry:
        """The rules that most tables like this one have."""
        trained = [x for x in self._old.values() if x["name"] not in self._was_frozen]
        alike = [x for x in trained if x["name"].endswith(".wide") == name.endswith(".wide")]
        rules = Counter(
            json.dumps({rule: x[rule] for rule in _RULES if rule in x}) for x in alike or trained
        )
        if rules:
            return dict(json.loads(rules.most_common(1)[0][0]))
        any_table = next(iter(self._old.values()), {"optimizer": self._networks[0]})
        found = {rule: any_table[rule] for rule in _RULES if rule in any_table}
        return {"min_count": 1} | found | {"expire_after": self._known.get("expire_after")}

    def _revised(self, table: Entry) -> Entry:
        name, given = table["name"], self._given
        old = self._old.get(name) or self._usual(name) | table
        if old["dim"] != table["dim"]:
            raise ValueError(
                f"table {name!r} would have rows of {table['dim']}, but the model's has "
                f"{old['dim']}, which cannot change; train a new model, or declare a feature of "
                "that column with a new name and its own dim"
            )
        own = self._own(name, {**self._known, **given})
        life = (
            self._usual(name)["expire_after"] if name in self._was_frozen else old["expire_after"]
        )
        rows = own.get("rows", given.get("rows", old.get("rows", "fp32")))
        return {key: value for key, value in old.items() if key != "rows"} | {
            "optimizer": self._optimizer(old["optimizer"], own),
            "min_count": given.get("min_count", old["min_count"]),
            "expire_after": None if name in self.frozen else given.get("expire_after", life),
            **({} if rows == "fp32" else {"rows": rows}),
        }

    def _optimizer(self, old: Entry, own: Entry) -> Entry:
        """A table that had the network's optimizer, or its rate, goes on having it."""
        (before, now), given, known = self._networks, self._given, self._known
        follows = old["type"] == before["type"] and known.get("table_optimizer") is None
        kind = own.get("optimizer", given.get("table_optimizer", now["type"] if follows else None))
        kind = kind or old["type"]
        lr = own.get("lr", given.get("table_lr") if "optimizer" not in own else None)
        had_rate = (old["type"], old["lr"]) == (before["type"], before["lr"])
        had_rate &= known.get("table_lr") is None
        if lr is None and kind == now["type"] and (had_rate or kind != old["type"]):
            lr = now["lr"]
        decay = own.get("row_decay", given.get("row_decay"))
        return revised_optimizer(
            old, kind, lr=lr, l2=own.get("l2", given.get("table_l2")), row_decay=decay
        )

    def for_store(self, saved: list[Entry]) -> list[Entry]:
        """All of the new store's tables, with any that the user had added to the old one."""
        own = {each["name"]: each for each in self.tables}
        kept = [own.pop(x["name"], None if x["name"] in self._old else x) for x in saved]
        thawed = self._was_frozen - set(self.frozen)
        return [
            # No row could be trained while it was frozen, so that time does not count.
            {"settings": each, "renewed": each["name"] in thawed and bool(each["expire_after"])}
            for each in [*filter(None, kept), *own.values()]
        ]
