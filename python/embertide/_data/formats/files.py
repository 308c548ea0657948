"""A file of rows, here or on any of pyarrow's file systems."""

import hashlib
import os
import urllib.parse
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from ..._base.messages import Notes

DIGEST_PIECE = 16384


@dataclass
class File:
    name: str  # for messages, so it never holds a URI's credentials
    path: str
    size: int
    root: str  # the folder that the user named
    system: "pa.fs.FileSystem | None" = None  # None for a local file
    written: int = 0  # when, in nanoseconds
    note: Notes = field(default_factory=Notes)

    @property
    def state(self) -> tuple[object, ...]:
        """It differs if the rows may."""
        return self.path, self.size, self.written

    def open(self) -> pa.NativeFile:
        if self.system is None:
            return pa.OSFile(os.fsencode(self.path))
        return self.system.open_input_file(self.path)

    def partitions(self, whole_path: bool = False) -> dict[str, str | None]:
        """Hive's `column=value` folders, below the root unless `whole_path` is set."""
        path = self.path if whole_path else self.path.removeprefix(self.root)
        found: dict[str, str | None] = {}
        for folder in path.split("/")[:-1]:
            column, equals, value = map(urllib.parse.unquote, folder.partition("="))
            if column and equals:
                found[column] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
        return found

    def digest(self) -> str:
        """Tells files apart by their size and spread pieces, which for a small file is all."""
        pieces = 32 if self.system is None else 2
        digest = hashlib.sha256(str(self.size).encode())
        with self.open() as raw:
            for piece in range(pieces if self.size else 0):
                raw.seek(max(self.size - DIGEST_PIECE, 0) * piece // (pieces - 1))
                digest.update(raw.read(DIGEST_PIECE))
        return digest.hexdigest()[:16]


def check_not_input(path: str, files: Iterable[File]) -> None:
    local = (file for file in files if file.system is None)
    if "://" in path:
        raise ValueError(f"cannot write {path}: the output must be a local file")
    if os.path.exists(path) and any(os.path.samefile(path, file.path) for file in local):
        raise ValueError(f"the output would overwrite the input file {path}")
