"""What folders hold, here or on any of pyarrow's file systems."""

import contextlib
import os
import re
import urllib.parse
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .files import File


class Folders(ABC):
    @abstractmethod
    def names(self, path: str) -> list[str] | None:
        """Those in a folder, in order. None for anything else."""

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def shown(self, path: str) -> str:
        """As messages name it."""

    @abstractmethod
    def file(self, path: str, root: str) -> File: ...

    def sort_key(self, path: str) -> Any:
        """A run that is resumed needs its files in the order that they had."""
        return path


class LocalFolders(Folders):
    def __init__(self, start: str | None) -> None:
        """Messages name paths from `start`, if there is one."""
        self._start = start

    def names(self, path: str) -> list[str] | None:
        return sorted(os.listdir(path)) if os.path.isdir(path) else None

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def shown(self, path: str) -> str:
        return os.path.relpath(path, self._start) if self._start else path

    def file(self, path: str, root: str) -> File:
        name = self.shown(path)
        if not os.path.lexists(path):
            raise FileNotFoundError(f"no such file: {name}")
        if not os.path.isfile(path):
            raise ValueError(f"{name} is not a regular file; data is read more than once")
        facts = os.stat(path)
        return File(name, path, facts.st_size, root, written=facts.st_mtime_ns)


class RemoteFolders(Folders):
    """A folder is listed with all that is below it, which takes an object store one request."""

    def __init__(self, system: "pa.fs.FileSystem", scheme: str) -> None:
        self._system, self._scheme = system, scheme
        self._listed: list[str] = []
        self._names: dict[str, set[str]] = {}
        self._files: dict[str, pa.fs.FileInfo] = {}

    def _is_listed(self, path: str) -> bool:
        return any(path == top or path.startswith(os.path.join(top, "")) for top in self._listed)

    def _list(self, path: str) -> None:
        if self._is_listed(path):
            return
        with reaching(self.shown(path)):
            if path and (entry := self._system.get_file_info(path)).is_file:
                entries = [entry]
            else:
                entries = self._system.get_file_info(pa.fs.FileSelector(path, True, True))
        self._listed.append(path)
        for entry in filter(lambda each: each.is_file, entries):
            # File systems differ on whether a path starts with a slash.
            below = entry.path.strip("/").removeprefix(path.strip("/")).strip("/")
            folder = path
            for name in filter(None, below.split("/")):
                self._names.setdefault(folder, set()).add(name)
                folder = os.path.join(folder, name)
            self._files[folder] = entry

    def names(self, path: str) -> list[str] | None:
        self._list(path)
        return sorted(self._names[path]) if path in self._names else None

    def exists(self, path: str) -> bool:
        if self._is_listed(path):
            return path in self._names or path in self._files
        try:
            return bool(self._system.get_file_info(path).type != pa.fs.FileType.NotFound)
        except (pa.ArrowException, OSError):
            return False  # a user may be allowed a folder, and not those above it

    def shown(self, path: str) -> str:
        return self._scheme + path

    def file(self, path: str, root: str) -> File:
        self._list(path)
        if (entry := self._files.get(path)) is None:
            raise FileNotFoundError(f"no such file: {self.shown(path)}")
        name = self.shown(entry.path)
        return File(name, entry.path, entry.size, root, self._system, entry.mtime_ns or 0)

    def sort_key(self, path: str) -> Any:
        return path.split("/")


@contextlib.contextmanager
def reaching(shown: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        # pyarrow quotes a URI that it cannot parse, with its credentials.
        cause = re.sub(r"\w+://\S*@\S*", lambda _: shown, " ".join(str(error).split()))
        raise OSError(f"cannot read {shown}: {cause}") from None


def connect(pattern: str, filesystem: object) -> tuple[RemoteFolders, str]:
    """For a URI, or a path on a file system of pyarrow or fsspec. Also returns the path."""
    import pyarrow.fs

    if isinstance(filesystem, pyarrow.fs.FileSystem):
        return RemoteFolders(filesystem, ""), pattern
    if filesystem is not None:
        system = pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem))
        return RemoteFolders(system, ""), pattern
    uri = pattern
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if uri.startswith("s3://") and endpoint and "endpoint_override=" not in uri:
        # Otherwise pyarrow asks Amazon for the bucket's region, whichever server holds it.
        scheme, _, host = endpoint.rstrip("/").rpartition("://")
        query = urllib.parse.urlencode({"endpoint_override": host, "scheme": scheme or "https"})
        uri += ("&" if "?" in uri else "?") + query
    location, mark, query = uri.partition("?")
    with reaching(re.sub(r"(?<=://)[^/]*:.*@|\?.*", "", pattern)):
        system, path = pyarrow.fs.FileSystem.from_uri(
            urllib.parse.quote(location, safe="/:@%*=+") + mark + query
        )
    return RemoteFolders(system, pattern.partition("://")[0] + "://"), path
