"""The `pool` argument of the adaptors' packed layers."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from .._base.arguments import one_of
from .._base.messages import listed
from .._tables.table import POOLS

Pools: TypeAlias = str | Mapping[str, str | None] | None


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
