"""Says how a model differs from the saved one that it goes on from."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..._base.messages import counted, listed
from ..._base.options import spelled

Entry = dict[str, Any]


def changes(saved: Entry, new: Entry, kept_weights: bool) -> list[str]:
    """`saved` is a manifest, and `new` a definition."""
    old = saved["definition"]
    keys = {each["settings"]["name"]: each["keys"] for each in saved["store"]["tables"]}
    (was, had), (are, has) = _contents(old), _contents(new)
    lines = []
    for word, features, tables in [
        ("kept", [x for x in are if x in was], [x for x in has if x in had]),
        ("added", [x for x in are if x not in was], [x for x in has if x not in had]),
        ("dropped", [x for x in was if x not in are], [x for x in had if x not in has]),
    ]:
        parts = [f"{counted(len(features), 'feature')} ({listed(features)})"] * bool(features)
        if tables and word == "added":
            parts.append(f"{counted(len(tables), 'empty table')} ({listed(tables)})")
        elif tables:
            rows = counted(sum(keys[name] for name in tables), "row")
            names = f" ({listed(tables)})" * (word == "dropped")
            parts.append(f"{counted(len(tables), 'table')}{names} with {rows}")
        parts += ["the network's weights"] * (word == "kept" and kept_weights)
        lines.append(f"{word:8}{'; '.join(parts) or 'nothing'}")
    if not kept_weights:
        lines.append(f"{'new':8}the network, {new['type']}, in place of the trained {old['type']}")
    elif old["type"] != new["type"]:
        lines.append(f"{'changed':8}the model, from {old['type']} to {new['type']}")
    lines += [f"{'changed':8}{each}" for each in _settings(old, new)]
    for word, a, b in [("frozen", new, {}), ("thawed", old, new)]:
        if own := [x for x in a.get("frozen", ()) if x in has and x not in b.get("frozen", ())]:
            lines.append(f"{word:8}{listed(own)}")
    return lines


def _contents(definition: Entry) -> tuple[dict[str, None], dict[str, Entry]]:
    schema = definition["schema"]
    features = dict.fromkeys(each["name"] for each in schema["dense"] + schema["sparse"])
    return features, {each["name"]: each for each in definition["tables"]}


def _settings(old: Entry, new: Entry) -> Iterator[str]:
    for name in ("negative_rate", "weight"):
        yield from _differences({name: old["schema"][name]}, {name: new["schema"][name]})
    own = list(
        _differences(*(_of_optimizer(x["optimizer"]) | {"row_decay": 0} for x in (old, new)))
    )
    yield from (f"the network's {each}" for each in own)
    had, has = _contents(old)[1], _contents(new)[1]
    kept, tables = [name for name in has if name in had], defaultdict(list)
    for name in kept:
        before, now = _of_table(had[name]), _of_table(has[name])
        if name in old.get("frozen", ()) or name in new["frozen"]:
            before["expire_after"] = now["expire_after"]
        for each in _differences(before, now):
            tables[each].append(name)
        if old["optimizer"]["lr"] != new["optimizer"]["lr"] and before["lr"] == now["lr"]:
            tables[f"lr stays {spelled(now['lr'])}, unless --table-lr is given"].append(name)
    for what, names in tables.items():
        yield f"the tables' {what}" + f", in {listed(names)}" * (names != kept)


def _of_optimizer(settings: Entry) -> Entry:
    return {"optimizer": settings["type"]} | {
        x: settings.get(x, 0) for x in ("lr", "l2", "row_decay")
    }


def _of_table(table: Entry) -> Entry:
    retention = {name: table[name] for name in ("min_count", "expire_after")}
    return _of_optimizer(table["optimizer"]) | retention | {"rows": table.get("rows", "fp32")}


def _differences(before: Entry, now: Entry) -> Iterator[str]:
    for name, value in now.items():
        if before[name] != value:
            old, new = ("none" if x is None else spelled(x) for x in (before[name], value))
            yield f"{name}, from {old} to {new}"
