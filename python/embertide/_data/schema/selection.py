"""Column lists as users write them: names, globs and ranges, separated by commas."""

import fnmatch
import re
from collections.abc import Sequence
from typing import TypeAlias

from ..._base.messages import listed
from ..formats.split import Split, folded, natural_order, no_such_column

Columns: TypeAlias = str | Sequence[str] | None

# As in RecBole's headers.
TYPED_NAME = re.compile(r":(token|float)(_seq)?$")
_NO_HEADER = "it has no header, and its columns are named by their places, from c0"


class Perhaps(str):
    """The name of a column that the data need not have."""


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


def range_doubt(run: Sequence[str], columns: Sequence[str]) -> str:
    """How a run of columns, such as C1 to C6, differs from what the numbers of its ends suggest."""

    def place(name: str) -> tuple[list[str], int]:
        match = re.fullmatch(r"(.*?)([0-9]{1,18})([^0-9]*)", name, re.DOTALL)
        return ([match[1], match[3]], int(match[2])) if match else ([], 0)

    (stem, first), (other, last) = place(run[0]), place(run[-1])
    if not stem or stem != other:
        return ""
    low, high = sorted((first, last))
    meant = {name for name in columns if (stem, low) <= place(name) <= (stem, high)}
    extra = [name for name in run if name not in meant]
    lacking = sorted(meant - set(run), key=natural_order)
    doubts = {"takes in": extra, "leaves out": lacking}
    return " and ".join(f"{what} {listed(names)}" for what, names in doubts.items() if names)


class Selector:
    _made_up = False  # also in one that an earlier release pickled

    def __init__(self, split: Split) -> None:
        self._split = split
        self.names = split.columns
        own = split.types.names
        self._made_up = split.text.delimited and own == [f"c{i}" for i in range(len(own))]

    def __call__(self, columns: Columns) -> list[str]:
        if isinstance(columns, list):
            columns = [
                each for each in columns if not isinstance(each, Perhaps) or self._find(each)
            ]
        return list({name: 0 for term in terms(columns) for name in self._expand(term)})

    @property
    def by_place(self) -> bool:
        """Whether the columns have no names of their own."""
        return self._made_up

    def one(self, term: str) -> str:
        if found := self._find(term):
            return found
        hint = f", as {_NO_HEADER}" if self._made_up else ""
        raise ValueError(no_such_column(self._split.name, term, self.names) + hint)

    def _find(self, term: str) -> str | None:
        name = term if term in self.names else dict(self._split.aliases).get(term, term)
        if name in self.names:
            return name
        alike = [name for name in self.names if folded(name) == folded(term)]
        alike = alike or [n for n in self.names if term == TYPED_NAME.sub("", n)]
        if len(alike) != 1:
            return None
        self._note_taken(alike, term)
        return alike[0]

    def _note_taken(self, names: list[str], term: str) -> None:
        taken = f"column {names[0]!r} is" if len(names) == 1 else f"{listed(names)} are"
        hint = f", but {_NO_HEADER}, so that may be another" if self._made_up else ""
        self._split.note(f"{self._split.name}: {taken} taken for {term!r}{hint}")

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
            run = self.names[first : last + 1]
            if doubt := range_doubt(run, self.names):
                self._split.note(
                    f"{self._split.name}: the range {term!r} follows the order of the columns, "
                    f"so it {doubt}; if that is not meant, list the columns by name"
                )
            return run
        for form in (str, folded):
            # A struct's name stands for its fields.
            for pattern in (form(term), form(term) + ".*"):
                if found_all := [n for n in self.names if fnmatch.fnmatchcase(form(n), pattern)]:
                    if form is folded and self._made_up:
                        self._note_taken(found_all, term)
                    return found_all
        return [self.one(term)]
