"""What the frameworks' layers are given: tables, all of one store, and a pool for each field."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from .._base.arguments import one_of
from .._base.face import around, inner
from .._base.messages import listed
from .._tables.store import Store
from .._tables.table import POOLS, Table

Pools: TypeAlias = str | Mapping[str, str | None] | None


def identity(table: Table) -> tuple[int, str]:
    """It is the same for every `Table` that shows the same rows."""
    if not isinstance(table, Table):
        raise TypeError(f"a layer takes a table, such as store.table('ad', 16), not {table!r}")
    return id(inner(table).link), table.name


def check_one_store(tables: Iterable[Table]) -> None:
    if len({inner(each).link for each in tables}) != 1:
        raise ValueError("a layer needs at least one table, and all must be of one store")


def only_store(tables: Iterable[Table]) -> Store:
    if (count := len(links := {inner(each).link for each in tables})) != 1:
        raise ValueError(f"the model must have Embertide tables of one store, but has {count}")
    return around(Store, links.pop())


def field_pools(fields: Iterable[str], pool: Pools) -> dict[str, str | None]:
    """One choice serves all fields. Those that a mapping leaves out take the mean."""
    if not isinstance(pool, Mapping):
        pool = dict.fromkeys(fields, pool)
    pools = {name: pool.get(name, "mean") for name in fields}
    for name in pool.keys() - pools.keys():
        raise ValueError(f"pool names {name!r}, but the fields are {listed(list(pools))}")
    for each in pools.values():
        one_of("pool", each, *POOLS, None)
    return pools
