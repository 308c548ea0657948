"""A list of splits."""

import os
from collections.abc import Sequence
from typing import Any

from .._messages import Notes
from .files import File, expand
from .formats.detect import NoRows, open_split
from .formats.dialect import Expected, TextOptions
from .formats.in_memory import split_of
from .split import DamagedFile, Split


class Source:
    def __init__(
        self, given: object, text: TextOptions, filesystem: object, skip_bad_rows: bool
    ) -> None:
        self.text = text
        self.skip_bad_rows = skip_bad_rows
        self.note = Notes()
        in_memory = split_of(given)
        self._parts: Sequence[File | Split]
        self._parts = [in_memory] if in_memory else expand(_patterns(given), filesystem)
        self._opened: dict[tuple[int, Expected | None], Split] = {}

    @property
    def files(self) -> list[File]:
        return [part for part in self._parts if isinstance(part, File)]

    def first(self, expected: Expected) -> Split:
        """The split that gives the source its columns."""
        for number in range(len(self._parts)):
            if not isinstance(split := self._split(number, expected), NoRows):
                split.look_further()
                return split
        split = self._split(0, expected)
        assert isinstance(split, NoRows)
        others = f", and so are the other {len(self._parts) - 1} files" * (len(self._parts) > 1)
        raise split.damage or ValueError(f"{split.name} is empty{others}")

    def splits(self, expected: Expected, columns: Sequence[str] = ()) -> list[Split]:
        """Opens every split, so that a missing column stops a run before it starts."""
        splits = [self._split(number, expected) for number in range(len(self._parts))]
        for split in splits:
            if split.open_ended and not split.has(*columns):
                split.look_further()
            split.locate(columns)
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


def _patterns(given: object) -> list[str]:
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(
            "data must be a path, a list of paths, a table or a stream of batches, "
            f"not {repr(given)[:60]}"
        )
    return list(map(os.fspath, items))
