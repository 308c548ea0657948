"""Column lists as users write them: names, globs and ranges, separated by commas."""

import fnmatch
from collections.abc import Sequence
from typing import TypeAlias

from .split import no_such_column

Columns: TypeAlias = str | Sequence[str] | None


def terms(columns: Columns) -> list[str]:
    given = [columns] if isinstance(columns, str) else list(columns or [])
    if not all(isinstance(term, str) for term in given):
        raise TypeError(f"columns are chosen by name, not by {columns!r}")
    return given


def select(columns: Columns, names: Sequence[str], source: str) -> list[str]:
    chosen = [name for term in terms(columns) for name in _expand(term, names, source)]
    return list(dict.fromkeys(chosen))


def _expand(term: str, names: Sequence[str], source: str) -> list[str]:
    if term in names:
        return [term]
    parts = [part.strip() for part in term.split(",") if part.strip()]
    if parts and parts != [term]:
        return select(parts, names, source)
    if ".." in term:
        ends = term.split("..", 1)
        for end in ends:
            if end not in names:
                raise ValueError(no_such_column(source, end, names))
        first, last = (names.index(end) for end in ends)
        if first > last:
            raise ValueError(f"the range {term!r} is backwards: {ends[1]!r} comes first")
        return list(names[first : last + 1])
    if matches := [name for name in names if fnmatch.fnmatchcase(name, term)]:
        return matches
    raise ValueError(no_such_column(source, term, names))
