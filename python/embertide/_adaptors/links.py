"""Which stores a layer's or a model's tables are of."""

from collections.abc import Iterable

from .._base.face import around, inner
from .._tables.store import Store
from .._tables.table import Table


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
