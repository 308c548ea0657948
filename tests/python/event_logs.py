"""Logs of events with a pattern that can be learned, and a plain account of them."""

import numpy as np
import pyarrow as pa

import embertide as et

COLUMNS = ("user", "item", "ts")


def walks(users=300, items=60, seed=0, longest=12):
    """By user, items that mostly follow each other round a ring."""
    rng = np.random.default_rng(seed)
    found = {}
    for user in range(users):
        steps = rng.choice([1, 1, 1, 1, 2], rng.integers(4, longest))
        found[1000 + user] = ((rng.integers(items) + np.cumsum(steps)) % items + 500).tolist()
    return found


def as_table(lists, seed=1):
    """In random order."""
    rows = [(user, item, ts) for user, items in lists.items() for ts, item in enumerate(items)]
    table = pa.table(dict(zip(COLUMNS, zip(*rows, strict=True), strict=True)))
    return table.take(np.random.default_rng(seed).permutation(len(table)))


def events_of(lists, **options):
    return et.Events(as_table(lists), *COLUMNS, **options)


def cut(lists, part):
    return {user: items[part] for user, items in lists.items()}


def sorted_lists(events):
    """What the events are sorted into, by their ids."""
    log, found = events._inner.log(events.schema), {}
    ids = np.array(log.items.table["id"].to_pylist(), object)
    for users in log:
        lists = np.split(ids[users.lists.items], users.lists.offsets[1:-1])
        found |= dict(zip(users.ids.to_pylist(), map(list, lists), strict=True))
    return found


def by_first(table, column="item"):
    found = {}
    for key, value in zip(table.column(0).to_pylist(), table[column].to_pylist(), strict=True):
        found.setdefault(key, []).append(value)
    return found
