"""Watches for files, and tells when their writers have done."""

import contextlib
import fcntl
import os
import re
import signal
import time
from collections.abc import Iterable

from ..._base.arguments import PathLike
from ..._base.messages import Notes
from ..._data.formats.files import File
from ..._data.formats.listing import expand

QUIET_SECONDS = 1.5
CUT_OFF_SECONDS = 5.0  # for text that ends within a line
RETRY_SECONDS = 30.0
LOCAL_PAUSE, REMOTE_PAUSE = 0.25, 1.0

_DRAFT = re.compile(r".*(\.(te?mp|part(ial)?|filepart|inprogress|crdownload|swp)|~)", re.I | re.S)


class Arrivals:
    """Files within the `own` folders are the job's output, and no data."""

    def __init__(self, patterns: list[str], own: Iterable[PathLike]) -> None:
        self._patterns, self._start = patterns, os.getcwd()
        self._own = tuple(os.path.join(os.path.abspath(each), "") for each in own)
        self._pause = REMOTE_PAUSE if any("://" in each for each in patterns) else LOCAL_PAUSE
        self._note = Notes()
        self._next_listing = 0.0
        self._since: dict[object, float] = {}  # by a file's state: when it was first seen
        self._listed_at = 0.0

    def listed(self) -> list[File] | None:
        """None if it is too soon to look again, or if a store cannot be reached."""
        if (started := time.monotonic()) < self._next_listing:
            return None
        files: list[File] | None = []
        try:
            files = [file for pattern in self._patterns for file in self._files(pattern)]
        except (OSError, ValueError) as error:
            if not self._listed_at:
                raise
            self._note(f"{error}; the job goes on trying")
            files = None
        self._listed_at = now = time.monotonic()
        self._next_listing = now + max(self._pause, 2 * (now - started))
        if files is not None:
            files = list({file.path: file for file in files}.values())
            self._since = {file.state: self._since.get(file.state, now) for file in files}
        return files

    def _files(self, pattern: str) -> list[File]:
        try:
            files = expand([pattern], None, self._start, self._note, tolerant=True)
        except FileNotFoundError:
            return []
        return [x for x in files if not (x.path.startswith(self._own) or _DRAFT.fullmatch(x.path))]

    def is_whole(self, file: File) -> bool:
        """As far as can be told, for a file of the last listing."""
        quiet = self._listed_at - self._since[file.state]
        if file.size == 0 or quiet < QUIET_SECONDS:
            return False
        if file.system is not None:
            return True
        try:
            return not _is_being_written(file, quiet < CUT_OFF_SECONDS)
        except OSError:
            return True  # reading it will say what is wrong

    def put_off(self, file: File, error: OSError) -> None:
        self._note(f"{error}; it will be tried again")
        self._since[file.state] = time.monotonic() + RETRY_SECONDS


def has_changed(file: File) -> bool:
    if file.system is not None:
        return bool(file.system.get_file_info(file.path).size != file.size)
    facts = os.stat(file.path)
    return (facts.st_size, facts.st_mtime_ns) != (file.size, file.written)


def _is_being_written(file: File, by_last_line: bool) -> bool:
    with open(file.path, "rb", buffering=0) as raw:
        # Linux refuses a read lease on a file that is open for writing. A writer that opens it
        # during the lease raises a signal here, and SIGURG does no harm.
        with contextlib.suppress(OSError):
            fcntl.fcntl(raw, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(raw, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return not _on_network(file.path)
            fcntl.fcntl(raw, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        end = os.pread(raw.fileno(), 256, max(file.size - 256, 0)) if by_last_line else b"\n"
    return not end.endswith((b"\n", b"\r")) and not re.search(rb"[\0-\x08\x0e-\x1f]", end)


def _on_network(path: str) -> bool:
    """NFS and SMB refuse leases whenever their server has not delegated the file."""
    device = os.stat(path).st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}".encode()
    with open("/proc/self/mountinfo", "rb") as mounts:
        kinds = [line.partition(b" - ")[2] for line in mounts if line.split()[2] == wanted]
    return any(kind.startswith((b"nfs", b"cifs", b"smb")) for kind in kinds)
