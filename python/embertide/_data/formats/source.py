"""A list of splits."""

import contextlib
import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..._base.messages import Notes, listed, printable
from .detect import NoRows, open_split
from .extended import Addition, ExtendedSplit
from .files import File
from .in_memory import split_of
from .listing import expand
from .options import Expected, TextOptions
from .split import DamagedFile, Split


@dataclass(frozen=True)
class Parts:
    """Files or splits that have been found already, and are never listed again."""

    items: Sequence[File | Split]


class Source:
    additions: tuple[Addition, ...] = ()

    def __init__(
        self, given: object, text: TextOptions, filesystem: object, skip_bad_rows: bool
    ) -> None:
        self.text = text
        self.skip_bad_rows = skip_bad_rows
        self.note = Notes()
        self._parts: Sequence[File | Split] = _ready_splits(given)
        self._named = None if self._parts else (patterns_of(given), filesystem, os.getcwd())
        if self._named:
            self._parts = expand(*self._named, self.note)
        self.revision = 0  # how often its files have changed
        self._opened: dict[tuple[int, Expected | None], Split] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that an earlier release pickled keeps to its files, and opens them anew."""
        vars(self).update(state)
        if "revision" not in state:
            self.revision, self._named, self._opened = 0, None, {}

    def extended(self, *additions: Addition) -> Self:
        """A copy whose splits have their columns too."""
        made = copy.copy(self)
        made.additions = (*self.additions, *additions)
        return made

    def _extended(self, split: Split) -> Split:
        for addition in self.additions:
            split = ExtendedSplit(split, addition)
        return split

    def keep_files(self) -> None:
        """It is never listed again."""
        self._named = None

    def _listed(self) -> list[File]:
        """Where all have gone, the rows may still be in a cache."""
        with contextlib.suppress(FileNotFoundError):
            return expand(*self._named, self.note) if self._named else self.files
        return self.files

    def refresh(self) -> bool:
        """Takes the files as they are now, and returns whether they have changed."""
        if not (change := _change(self.files, files := self._listed())):
            return False
        self.note(f"the data is read as it is now: {change}")
        old = {file.state: number for number, file in enumerate(self.files)}
        moved = {old.get(file.state): number for number, file in enumerate(files)}
        self._opened = {(moved[n], e): s for (n, e), s in self._opened.items() if n in moved}
        self._parts, self.revision = files, self.revision + 1
        return True

    def tell_changes(self) -> None:
        if change := _change(self.files, self._listed()):
            self.note(f"{change}; batches keep to the earlier files until the next Dataset or fit")

    @property
    def files(self) -> list[File]:
        return [part for part in self._parts if isinstance(part, File)]

    def first(self, expected: Expected) -> Split:
        """The split that gives the source its columns."""
        fault = ""
        for number in range(len(self._parts)):
            if not isinstance(split := self._split(number, expected), NoRows):
                split.look_further()
                if not split.fault:
                    return self._extended(split)
                fault = fault or f"{split.fault}; the rows after it are bad too"
                if not self.skip_bad_rows:
                    break
        if fault:
            raise ValueError(printable(fault))
        split = self._split(0, expected)
        assert isinstance(split, NoRows)
        others = f", and so are the other {len(self._parts) - 1} files" * (len(self._parts) > 1)
        raise split.damage or ValueError(f"{split.name} is empty{others}")

    def splits(self, expected: Expected, columns: Sequence[str] = ()) -> list[Split]:
        """Opens every split, so that a missing column stops a run before it starts."""
        splits = [self._split(number, expected) for number in range(len(self._parts))]
        for number, split in enumerate(splits):
            if split.open_ended and not split.has(*columns):
                split.look_further()
            splits[number] = self._extended(split)
            splits[number].locate(columns)
        return splits

    def _split(self, number: int, expected: Expected) -> Split:
        part = self._parts[number]
        if isinstance(part, Split):
            return part
        split = self._opened.get((number, None)) or self._opened.get((number, expected))
        if split is None:
            split = self._open(part, expected)
            # Only the columns of delimited text depend on what is expected.
            self._opened[number, expected if split.text.delimited else None] = split
        return split

    def _open(self, file: File, expected: Expected) -> Split:
        try:
            split = open_split(file, expected, self.text)
        except DamagedFile as damage:
            if not self.skip_bad_rows:
                raise
            split = NoRows(file, damage)
        if isinstance(split, NoRows) and not split.damage and len(self._parts) > 1:
            file.note(f"{file.name} is empty")
        return split


def _change(old: list[File], new: list[File]) -> str:
    before, now = ({file.name: file.state for file in files} for files in (old, new))
    changes = {
        "added": [name for name in now if name not in before],
        "gone": [name for name in before if name not in now],
        "changed": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    return "; ".join(
        f"{how}: {listed([name[-40:] for name in names], 6)}"
        for how, names in changes.items()
        if names
    )


def _ready_splits(given: object) -> Sequence[File | Split]:
    """Those of data in memory, or those that an adaptor has opened itself."""
    if isinstance(given, Parts):
        return given.items
    if isinstance(given, list) and given and isinstance(given[0], Split):
        return given
    return [split] if (split := split_of(given)) else []


def patterns_of(given: object) -> list[str]:
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(
            "data must be a path, a list of paths, a table or a stream of batches, "
            f"not {repr(given)[:60]}"
        )
    return list(map(os.fspath, items))
