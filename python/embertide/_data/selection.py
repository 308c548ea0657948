"""Column lists as users write them: names, globs and ranges, separated by commas."""

import fnmatch
from collections.abc import Sequence
from typing import TypeAlias

from .split import Split, folded, no_such_column

Columns: TypeAlias = str | Sequence[str] | None


def terms(columns: Columns) -> list[str]:
    given = list(columns) if isinstance(columns, list | tuple | set) else [columns]
    if columns is not None and not all(isinstance(term, str) for term in given):
        raise TypeError(f"columns are chosen by name, not by {columns!r}")
    return [str(term) for term in given if term is not None]


def plain_names(columns: Columns) -> list[str]:
    """Every name that the list may mean, before any file has been seen."""
    parts = [part.strip() for term in terms(columns) for part in term.split(",")]
    ends = [end for part in parts for end in part.split("..")]
    return [name for name in dict.fromkeys([*terms(columns), *ends]) if name]


class Selector:
    def __init__(self, split: Split) -> None:
        self._split = split
        self.names = split.columns

    def __call__(self, columns: Columns) -> list[str]:
        return list({name: 0 for term in terms(columns) for name in self._expand(term)})

    def one(self, term: str) -> str:
        if found := self._find(term):
            return found
        raise ValueError(no_such_column(self._split.name, term, self.names))

    def _find(self, term: str) -> str | None:
        name = term if term in self.names else dict(self._split.aliases).get(term, term)
        if name in self.names:
            return name
        alike = [name for name in self.names if folded(name) == folded(term)]
        if len(alike) != 1:
            return None
        self._split.note(f"{self._split.name}: column {alike[0]!r} is taken for {term!r}")
        return alike[0]

    def _expand(self, term: str) -> list[str]:
        if found := self._find(term):
            return [found]
        parts = [part.strip() for part in term.split(",") if part.strip()]
        if parts and parts != [term]:
            return self(parts)
        if ".." in term:
            ends = [self.one(end) for end in term.split("..", 1)]
            first, last = map(self.names.index, ends)
            if first > last:
                raise ValueError(f"the range {term!r} is backwards: {ends[1]!r} comes first")
            return self.names[first : last + 1]
        for form in (str, folded):
            # A struct's name stands for its fields.
            for pattern in (form(term), form(term) + ".*"):
                if found_all := [n for n in self.names if fnmatch.fnmatchcase(form(n), pattern)]:
                    return found_all
        return [self.one(term)]
