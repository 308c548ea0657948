"""Folders in which a log says which files hold the rows. The others are stale or unfinished."""

import functools
import json
import os
import re
import urllib.parse

from .delta_log import live_files
from .files import File
from .folders import Folders
from .split import naming


class TableFolder:
    kind: str

    def __init__(self, folders: Folders, path: str, root: str) -> None:
        self._folders, self._path, self._root = folders, path, root
        self.name = folders.shown(path)

    def files_at(self, path: str) -> list[File] | None:
        """The live ones at or below a path. None leaves it to `holds`."""
        return None

    def holds(self, path: str) -> bool:
        return True


class _Delta(TableFolder):
    kind = "a Delta Lake table"

    @functools.cached_property
    def _live(self) -> dict[str, File]:
        return live_files(self._folders, self._path, self._root)

    def files_at(self, path: str) -> list[File]:
        if path in self._live:
            return [self._live[path]]
        if path == self._path:
            return list(self._live.values())
        if self._folders.names(path) is None:
            return []
        return [file for each, file in self._live.items() if each.startswith(path + "/")]


class _SparkStream(TableFolder):
    """A compacted entry of its log repeats all those before it."""

    kind = "the output of a Spark stream"

    @functools.cached_property
    def _live(self) -> set[str]:
        log = os.path.join(self._path, "_spark_metadata")
        entries = filter(re.compile(r"\d+(\.compact)?").fullmatch, self._folders.names(log) or ())
        live = set()
        for entry in sorted(entries, key=lambda name: -int(name.partition(".")[0])):
            file = self._folders.file(os.path.join(log, entry), self._root)
            with naming(file.name, ValueError, KeyError, TypeError), file.open() as raw:
                # The paths are those at the time of writing, and each file's name is unique.
                for line in filter(None, raw.read().splitlines()[1:]):
                    live.add(urllib.parse.unquote(os.path.basename(json.loads(line)["path"])))
            if entry.endswith(".compact"):
                break
        return live

    def holds(self, path: str) -> bool:
        return os.path.basename(path) in self._live


class _Unread(TableFolder):
    route: str

    def files_at(self, path: str) -> None:
        raise ValueError(
            f"{self.name} is {self.kind}, whose files also hold deleted rows. Pass it as Arrow: "
            f"et.Dataset({self.route})"
        )


class _Iceberg(_Unread):
    kind = "an Iceberg table"
    route = "pyiceberg_table.scan().to_arrow_batch_reader"


class _Hudi(_Unread):
    kind = "a Hudi table"
    route = "hudi_table.read()"


_MARKS = {"_delta_log": _Delta, "_spark_metadata": _SparkStream, ".hoodie": _Hudi}


class TableFolders:
    def __init__(self, folders: Folders, root: str) -> None:
        self._folders, self._root = folders, root
        self._found: dict[str, TableFolder | None] = {}

    def around(self, path: str) -> TableFolder | None:
        """The nearest one, from this path up."""
        if path not in self._found:
            parent = os.path.dirname(path)
            # A bucket has no parent.
            above = parent != path and (parent or not self._root)
            self._found[path] = self._at(path) or (self.around(parent) if above else None)
        return self._found[path]

    def _at(self, path: str) -> TableFolder | None:
        for mark, kind in _MARKS.items():
            if self._folders.exists(os.path.join(path, mark)):
                return kind(self._folders, path, self._root)
        books = os.path.join(path, "metadata")
        if self._folders.exists(books) and self._folders.exists(os.path.join(path, "data")):
            names = self._folders.names(books) or ()
            if any(re.search(r"\.metadata\.json(\.gz)?$", name) for name in names):
                return _Iceberg(self._folders, path, self._root)
        return None
