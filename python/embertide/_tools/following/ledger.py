"""Which rows of which files a model has been trained on. It is saved with the model."""

import hashlib
import os
import time
from dataclasses import dataclass, field
from typing import Any

from ..._base.messages import note, printable
from ..._base.versions import check_version
from ..._data.formats.files import DIGEST_PIECE, File

VERSION = 1
REMEMBERED_SECONDS = 7 * 86400  # after a file has gone
RECENT = 8  # of the files that have gone, those that may come back renamed and longer


@dataclass
class Taken:
    """`size`, `digest` and `rows` are of the start of the file that has been taken."""

    size: int = 0
    digest: str = ""
    rows: int | None = 0  # None if another job took them
    state: list[int] = field(default_factory=list)  # the size and time that need no more work
    written: int = 0
    gone: int = 0  # since when, in seconds
    fault: str = ""
    # While it is trained on: the first row that is new, and the batches' order and place.
    first_row: int = 0
    order: dict[str, Any] | None = None


def fingerprint(file: File, size: int) -> str:
    """Of a file's first `size` bytes, by their two ends."""
    digest, piece = hashlib.sha256(str(size).encode()), min(size, DIGEST_PIECE)
    with file.open() as raw:
        for start in (0, size - piece):
            digest.update(raw.read_at(piece, start))
    return digest.hexdigest()[:16]


class Ledger:
    def __init__(self, progress: dict[str, Any]) -> None:
        """`progress` is that of the model which the job goes on from."""
        saved = progress.get("follow", {"version": VERSION, "files": {}})
        check_version("the model's list of files", saved["version"], VERSION)
        self._records = {path: Taken(**each) for path, each in saved["files"].items()}
        job = progress.get("job", {})
        earlier = job["files"] if job.get("epochs") else []
        self._earlier: dict[str, list[str]] = saved.get("earlier", {})  # digests, by last name
        for each in earlier:
            self._earlier.setdefault(os.path.basename(each["name"]), []).append(each["digest"])
        self._listed: dict[str, File] = {}

    def saved(self) -> dict[str, Any]:
        files = {
            path: {name: value for name, value in vars(each).items() if value or name == "rows"}
            for path, each in self._records.items()
        }
        return {"version": VERSION, "files": files, "earlier": self._earlier}

    def faults(self) -> dict[str, str]:
        return {path: each.fault for path, each in self._records.items() if each.fault}

    def pending(self, files: list[File]) -> list[File]:
        """Those of a whole listing that may have new rows, and first one that was begun."""
        self._listed, now = {printable(file.path): file for file in files}, int(time.time())
        for path, record in list(self._records.items()):
            record.gone = 0 if path in self._listed else record.gone or now
            # A folder that shows nothing at all may only be unmounted.
            if files and record.gone and now - record.gone > REMEMBERED_SECONDS:
                del self._records[path]
        unknown = Taken()
        known = [(file, self._records.get(path, unknown)) for path, file in self._listed.items()]
        known.sort(key=lambda pair: pair[1].order is None)
        return [file for file, record in known if record.state != [file.size, file.written]]

    def tell_unfinished(self) -> None:
        for path, record in self._records.items():
            if record.order and record.gone:
                note("%s has gone, and only a part of it was trained on", path)

    def record_of(self, file: File) -> Taken:
        """What has been taken of its rows, under this name or an earlier one."""
        path = printable(file.path)
        own = self._records.get(path)
        if own and own.size and not _continues(file, own):
            note("%s has been replaced, so it is taken as a new file", printable(file.name))
            self._records[f"{path}\n{own.digest}"] = self._records.pop(path)
            own = None
        record = own or self._renamed(file) or self._inherited(file) or Taken()
        self._records.pop(path, None)
        self._records[path] = record  # so the latest are last
        return record

    def _renamed(self, file: File) -> Taken | None:
        """A copy of a file that is still there is another file."""
        left = [
            (path, record)
            for path, record in reversed(self._records.items())
            if record.size and _has_left(self._listed.get(path), record)
        ]
        name = os.path.basename(printable(file.path))
        for place, (path, record) in enumerate(left):
            alike = record.written == file.written or os.path.basename(path) == name
            likely = alike if record.size == file.size else place < RECENT
            still_there = path in self._listed and likely and _continues(self._listed[path], record)
            if likely and not still_there and _continues(file, record):
                return self._records.pop(path)
        return None

    def _inherited(self, file: File) -> Taken | None:
        digests = self._earlier.get(os.path.basename(printable(file.path)))
        if not digests or file.digest() not in digests:
            return None
        return Taken(file.size, fingerprint(file, file.size), None, written=file.written)


def _has_left(now: File | None, record: Taken) -> bool:
    return now is None or (now.size, now.written) != (record.size, record.written)


def _continues(file: File, record: Taken) -> bool:
    return file.size >= record.size and fingerprint(file, record.size) == record.digest
