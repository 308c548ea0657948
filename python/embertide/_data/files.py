"""From paths, folders, globs and URIs to files, on any of pyarrow's file systems."""

import fnmatch
import glob
import hashlib
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from .._messages import Notes
from .file_list import is_file_list, read_file_list

DIGEST_PIECE = 16384

_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")
_GLOB = re.compile(r"[*?\[]")


@dataclass
class File:
    name: str  # for messages, so it never holds a URI's credentials
    path: str
    size: int
    root: str  # the folder that the user named
    system: "pa.fs.FileSystem | None" = None  # None for a local file
    note: Notes = field(default_factory=Notes)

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


def expand(patterns: Iterable[str], filesystem: object = None) -> list[File]:
    """Keeps the patterns' order, and sorts the files of each by path."""
    files: list[File] = []
    for pattern in patterns:
        remote = filesystem is not None or _URI.match(pattern)
        files.extend(_remote_files(pattern, filesystem) if remote else _local_files(pattern))
    return files


def _is_data(path: str) -> bool:
    """Spark and Hive keep their bookkeeping under names that start with a dot or an underscore."""
    return not os.path.basename(path).startswith((".", "_"))


def _fixed_part(pattern: str) -> str:
    """The folders before the first wildcard."""
    return os.path.dirname(_GLOB.split(pattern, maxsplit=1)[0])


def _local_files(pattern: str) -> list[File]:
    pattern = os.path.expanduser(pattern)
    if is_file_list(pattern):
        root = os.path.abspath(os.path.dirname(pattern))
        return [_local_file(path, root) for path in read_file_list(pattern)]
    named = os.path.exists(pattern)
    matches = [pattern] if named else sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise FileNotFoundError(f"no such file or folder: {pattern}")
    # A pattern with ** matches both a folder and the files in it.
    paths = dict.fromkeys(
        os.path.normpath(path)
        for each in matches
        if named or _is_data(each)
        for path in _walk(each)
    )
    if not paths:
        raise FileNotFoundError(f"no data files in {pattern}")
    root = os.path.abspath(pattern if named else _fixed_part(pattern))
    return [_local_file(path, root) for path in paths]


def _local_file(path: str, root: str) -> File:
    return File(path, os.path.abspath(path), os.path.getsize(path), root)


def _walk(path: str) -> Iterator[str]:
    if os.path.isdir(path):
        for name in filter(_is_data, sorted(os.listdir(path))):
            yield from _walk(os.path.join(path, name))
    elif os.path.isfile(path):
        yield path
    else:
        raise ValueError(f"{path} is not a regular file; data is read more than once")


def _connect(uri: str) -> tuple["pa.fs.FileSystem", str]:
    import pyarrow.fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if uri.startswith("s3://") and endpoint and "endpoint_override=" not in uri:
        # Otherwise pyarrow asks Amazon for the bucket's region, whichever server holds it.
        scheme, _, host = endpoint.rstrip("/").rpartition("://")
        query = urllib.parse.urlencode({"endpoint_override": host, "scheme": scheme or "https"})
        uri += ("&" if "?" in uri else "?") + query
    location, mark, query = uri.partition("?")
    system, path = pyarrow.fs.FileSystem.from_uri(
        urllib.parse.quote(location, safe="/:@%*=+") + mark + query
    )
    return system, path


def _remote_files(pattern: str, filesystem: object) -> list[File]:
    import pyarrow.fs

    scheme = "" if filesystem is not None else pattern.partition("://")[0] + "://"
    shown = re.sub(r"(?<=://)[^/]*:.*@|\?.*", "", pattern) if scheme else pattern
    try:
        if filesystem is None:
            system, path = _connect(pattern)
        elif isinstance(filesystem, pyarrow.fs.FileSystem):
            system, path = filesystem, pattern
        else:
            system, path = pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem)), pattern
        root, entries = _list(system, path.rstrip("/"))
    except (pa.ArrowException, OSError) as error:
        # pyarrow quotes a URI that it cannot parse.
        cause = re.sub(r"\w+://\S*@\S*", shown, " ".join(str(error).split()))
        raise OSError(f"cannot read {shown}: {cause}") from None
    if not entries:
        raise FileNotFoundError(f"no data files at {shown}")
    return [File(scheme + each.path, each.path, each.size, root, system) for each in entries]


def _list(system: "pa.fs.FileSystem", path: str) -> tuple[str, list["pa.fs.FileInfo"]]:
    root = _fixed_part(path) if _GLOB.search(path) else path
    if root == path and (entry := system.get_file_info(path)).is_file:
        return root, [entry]
    wanted = path.removeprefix(root).split("/")[1:]
    found = {}
    for entry in system.get_file_info(pa.fs.FileSelector(root, True, recursive=True)):
        parts = entry.path.strip("/").removeprefix(root.strip("/")).strip("/").split("/")
        if entry.is_file and all(map(_is_data, parts)) and _matches(parts, wanted):
            found[tuple(parts)] = entry
    return root, [found[parts] for parts in sorted(found)]


def _matches(parts: list[str], wanted: list[str]) -> bool:
    """Whether the pattern matches the file, or a folder above it."""
    if not wanted or not parts:
        return not wanted
    if wanted[0] == "**":
        return any(_matches(parts[skip:], wanted[1:]) for skip in range(len(parts)))
    return fnmatch.fnmatchcase(parts[0], wanted[0]) and _matches(parts[1:], wanted[1:])
