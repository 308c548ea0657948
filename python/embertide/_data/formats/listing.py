"""From paths, folders, globs and URIs to the files that hold the rows."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator

from ..._base.messages import Notes, listed
from .file_list import is_file_list, read_file_list
from .files import File
from .folders import Folders, LocalFolders, connect
from .table_folders import TableFolders

_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")
_GLOB = re.compile(r"[*?\[]")
# Spark and Hive keep their books under such names. The others are Hadoop's and Office's drafts.
_NO_DATA = re.compile(r"\..*|_[^=]*|~\$.*|.*(\._COPYING_|_\$folder\$)", re.DOTALL)
_LIKE_DATA = re.compile(r"_.*\.(parquet|orc|arrow|avro|[ct]sv|jsonl|tfrecords?|xlsx)(\.\w+)?")
_KNOWN_FOLDER = re.compile(r"\..*|__.*|_(temporary|tmp|logs|scratch|checkpoint).*", re.DOTALL)


def expand(
    patterns: Iterable[str], filesystem: object, start: str, note: Notes, tolerant: bool = False
) -> list[File]:
    """Keeps the patterns' order, and sorts the files of each. Relative ones begin at `start`.

    If it is `tolerant`, what vanishes meanwhile, or is no regular file, is left out.
    """
    files: list[File] = []
    for pattern in patterns:
        if filesystem is not None or _URI.match(pattern):
            files += _remote_files(pattern, filesystem, note)
        else:
            files += _local_files(os.path.expanduser(pattern), start, note, tolerant)
    return files


def _cut(pattern: str) -> tuple[str, list[str]]:
    """The folders before the first wildcard, and the parts from there on."""
    if not _GLOB.search(pattern):
        return pattern, []
    fixed = os.path.dirname(_GLOB.split(pattern, maxsplit=1)[0])
    return fixed, pattern.removeprefix(fixed).lstrip("/").split("/")


def _local_files(pattern: str, start: str, note: Notes, tolerant: bool) -> list[File]:
    folders = LocalFolders(None if os.path.isabs(pattern) else start)
    if is_file_list(whole := os.path.join(start, pattern)):
        root = os.path.abspath(os.path.dirname(whole))
        named = pattern if os.getcwd() == start else whole
        return [folders.file(os.path.abspath(path), root) for path in read_file_list(named)]
    fixed, wanted = (pattern, []) if os.path.exists(whole) else _cut(pattern)
    walk = _Walk(folders, os.path.normpath(os.path.join(start, fixed)), note, tolerant)
    if not pattern or not (matches := walk.matches(wanted)):
        raise FileNotFoundError(f"no such file or folder: {pattern}{walk.passed_over(', but')}")
    return walk.files(matches, f"no data files in {pattern}")


def _remote_files(pattern: str, filesystem: object, note: Notes) -> list[File]:
    folders, path = connect(pattern, filesystem)
    root, wanted = _cut(path.rstrip("/"))
    folders.names(root)
    walk = _Walk(folders, root, note)
    return walk.files(walk.matches(wanted), f"no data files at {folders.shown(path)}")


class _Walk:
    def __init__(self, folders: Folders, root: str, note: Notes, tolerant: bool = False) -> None:
        self._tolerant = tolerant
        self._folders, self._root, self._note = folders, root, note
        self._tables = TableFolders(folders, root)
        self._passed: dict[str, None] = {}

    def matches(self, wanted: list[str]) -> list[str]:
        return sorted(set(self._matches(self._root, wanted)), key=self._folders.sort_key)

    def _matches(self, path: str, wanted: list[str]) -> Iterator[str]:
        if not wanted:
            yield from [path] * self._folders.exists(path)
        elif not _GLOB.search(wanted[0]):
            yield from self._matches(os.path.normpath(os.path.join(path, wanted[0])), wanted[1:])
        elif wanted[0] == "**":
            yield from self._matches(path, wanted[1:])
            for inner in self._within(path, "*"):
                yield from self._matches(inner, wanted)
        else:
            for inner in self._within(path, wanted[0]):
                yield from self._matches(inner, wanted[1:])

    def _within(self, folder: str, pattern: str) -> Iterator[str]:
        """As in a shell, a hidden name is matched only by a pattern that starts like it."""
        for name in fnmatch.filter(self._folders.names(folder) or (), pattern):
            path = os.path.join(folder, name)
            if not _NO_DATA.fullmatch(name) or name[0] == pattern[0] in "._":
                yield path
            elif _LIKE_DATA.fullmatch(name) or (
                not _KNOWN_FOLDER.fullmatch(name)
                and self._folders.names(path)
                and not self._tables.around(folder)
            ):
                self._passed[self._folders.shown(path)] = None

    def files(self, matches: list[str], if_none: str) -> list[File]:
        if matches == [self._root] and self._folders.names(self._root) is None:
            file = self._folders.file(self._root, self._root)
            if file.system is None and (table := self._tables.around(self._root)):
                self._note(f"{table.name} is {table.kind}; only the folder gives its live rows")
            return [file]
        # A pattern with ** matches both a folder and the files in it.
        found = {file.path: file for path in matches for file in self._files_at(path)}
        if not found:
            raise FileNotFoundError(if_none + self.passed_over(";"))
        if self._passed:
            self._note(self.passed_over("").lstrip())
        return list(found.values())

    def _files_at(self, path: str) -> Iterator[File]:
        table = self._tables.around(path)
        if table and (live := table.files_at(path)) is not None:
            yield from live
        elif self._folders.names(path) is not None:
            for inner in self._within(path, "*"):
                try:
                    yield from self._files_at(inner)
                except (FileNotFoundError, PermissionError, ValueError) as error:
                    if not self._tolerant:
                        raise
                    if not isinstance(error, FileNotFoundError):
                        self._note(f"passing over {self._folders.shown(inner)}: {error}")
        elif not table or table.holds(path):
            yield self._folders.file(path, self._root)

    def passed_over(self, lead: str) -> str:
        names = listed([name[-40:] for name in self._passed], 6)
        said = f"{lead} names that start with an underscore are read only if you give them: {names}"
        return said if names else ""
