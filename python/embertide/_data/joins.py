"""Gives each row of the data the columns of its row in a side table."""

import dataclasses
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from .. import _core
from .._base.messages import Notes, listed
from .._base.options import Path
from .._dist.group import Group, gathered
from .formats.extended import Addition, ExtendedSplit
from .formats.in_memory import are_rows
from .formats.leaves import Leaf, extract, leaves
from .formats.options import TextOptions
from .formats.source import Source
from .formats.split import Split, folded, no_such_column
from .side_table import SideTable

Joined: TypeAlias = Annotated[
    object, Path("a side table, joined on its first column", "FILE", many=True)
]

_counting = threading.Lock()


class Join(Addition):
    """`key` is the data's name for the table's first column, and `columns` are by the data's names.

    `read` and `sampled` count the rows that it has met, and those of them with no match.
    """

    def __init__(self, table: SideTable, key: str, columns: Mapping[str, Leaf]) -> None:
        self.table, self.key, self._columns = table, key, columns
        self.names = list(columns)
        self.row_bytes = table.row_bytes
        self.read, self.sampled = np.zeros(2, np.int64), np.zeros(2, np.int64)
        self.unmatched: float | None = None  # the share of rows, once there has been a pass
        self._narrowed: SideTable | None = None

    @classmethod
    def carried(cls, table: SideTable) -> Self:
        """Of a table that `narrowed` made."""
        return cls(table, table.name, {n: Leaf((n,)) for n in table.table.column_names[1:]})

    @property
    def title(self) -> str:
        return self.table.origin or f"the model's side table of {self.key!r}"

    def needs(self, has: Callable[[str], bool]) -> list[str]:
        return [self.key]

    def make(
        self, names: Sequence[str], given: Sequence[pa.Array], rules: _core.TextRules, peek: bool
    ) -> list[pa.Array]:
        keys, counts = _core.column_keys([(given[0], rules)], "", False, self.table.by_value)
        if counts.max(initial=0) > 1:
            raise ValueError(f"column {self.key!r} holds lists, so no side table is joined on it")
        wanted = [self._columns[name] for name in names]
        roots = list(dict.fromkeys(leaf.path[0] for leaf in wanted))
        rows, found = self.table.gather(keys, roots, self.frugal)
        if len(keys) < len(counts):
            rows = rows.take(pa.array(np.maximum(np.cumsum(counts) - 1, 0), mask=counts == 0))
        with _counting:
            (self.sampled if peek else self.read)[:] += len(counts), len(counts) - found.sum()
        return [extract(rows.column(leaf.path[0]), leaf) for leaf in wanted]

    def narrowed(self, names: Collection[str]) -> SideTable:
        """A table of only these columns, under the data's names."""
        kept = {self.key: Leaf((self.table.name,))}
        kept |= {name: leaf for name, leaf in self._columns.items() if name in names}
        if self._narrowed is None or self._narrowed.table.column_names != list(kept):
            self._narrowed = self.table.select(kept)
        return self._narrowed

    def after_pass(self, group: Group | None, note: Notes) -> None:
        """It is collective."""
        rows, unmatched = np.sum(gathered(group, self.read.tolist()), 0).tolist()
        if unmatched and not self.unmatched:
            note(
                f"{share_text(unmatched / rows)} of the rows have no match in {self.title}, "
                "so its columns are missing in those"
            )
        self.unmatched = unmatched / rows if rows else None

    def tell_sample(self, note: Notes) -> None:
        """The whole share is known only after a pass, which may take hours."""
        rows, unmatched = self.sampled
        if unmatched > rows / 2:
            example = self.table.table.column(0)[0].as_py()
            note(
                f"{share_text(unmatched / rows)} of the sample has no match in {self.title}; "
                f"check that {self.key!r} is spelled as it is there, such as {example!r}"
            )


def share_text(share: float) -> str:
    return f"{share:.1%}" if 0.001 <= share <= 0.999 or share in (0, 1) else f"{share:.4%}"


def joins_of(source: Source) -> list[Join]:
    return [each for each in source.additions if isinstance(each, Join)]


def unmatched_shares(source: Source) -> dict[str, dict[str, float]]:
    """For a result. Of tables that are joined on one column, the worst counts."""
    shares = [(j.unmatched, j.key) for j in joins_of(source) if j.unmatched is not None]
    return {"unmatched": {key: share for share, key in sorted(shares)}} if shares else {}


def read_side_tables(given: Any, text: TextOptions, filesystem: object) -> list[SideTable]:
    """`given` is one source or a list of them. A table needs its header, to name its key."""
    many = isinstance(given, list | tuple) and not are_rows(given)
    sources = given if many else [given] * (given is not None)
    options = dataclasses.replace(text, header=True)
    tables = []
    for number, source in enumerate(sources, 1):
        tables.append(table := SideTable.read(source, options, 1, filesystem))
        if not isinstance(source, str | os.PathLike | list | tuple):
            table.origin = f"side table {number}"
    return tables


def joins_to(first: Split, tables: Sequence[SideTable], note: Notes) -> Iterator[Join]:
    """Each is joined on a column of the data's `first` split, or of a table before it."""
    for table in tables:
        key = _key(table, first)
        yield (join := Join(table, key, _named_columns(table, key, first, note)))
        first = ExtendedSplit(first, join)


def _key(table: SideTable, data: Split) -> str:
    alike = [name for name in data.columns if folded(name) == folded(table.name)]
    if alike:
        return table.name if table.name in alike else alike[0]
    shared = [name for name in table.table.column_names if data.has(name)]
    way = f"to join on {shared[0]!r}, put that first" if shared else "give both the same name"
    raise ValueError(
        f"{table.origin} is joined on its first column, but "
        f"{no_such_column(data.name, table.name, data.columns)}; {way}"
    )


def _named_columns(table: SideTable, key: str, data: Split, note: Notes) -> dict[str, Leaf]:
    """A name that the data has already gets the key's before it."""
    columns: dict[str, Leaf] = {}
    taken, renamed = data.readable(), []
    for leaf in leaves(table.table.schema)[1:]:
        if leaf.unusable:
            note(f"left out: {leaf.name!r} of {table.origin} ({leaf.unusable})")
            continue
        if folded(name := leaf.name) in taken:
            renamed.append(name := f"{key}.{name}")
        if folded(name) in taken:
            raise ValueError(
                f"{table.origin} has column {leaf.name!r}, and so has a side table before it"
            )
        taken.add(folded(name))
        columns[name] = leaf
    if renamed:
        note(f"{table.origin} repeats names of the data, so its columns are {listed(renamed)}")
    return columns
