"""Temporary folders that outlive a killed process only until the next one is made beside them."""

import contextlib
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

from .. import _core
from .arguments import absolute
from .signals import unwinding_on_signals

Prefix: TypeAlias = Literal[
    ".embertide-draft-",
    ".embertide-export-",
    "embertide-best-",
    "embertide-call-",
    "embertide-delta-",
    "embertide-evaluate-",
    "embertide-pickle-",
    "embertide-profile-",
    "embertide-sort-",
]

_NAME = re.compile(rf"({'|'.join(map(re.escape, get_args(Prefix)))})[0-9a-f]{{16}}\.tmp")
# Beside it lies the engine's claim, which tells a live folder from an abandoned one.
_WORK = "work"
_ATTEMPTS = 4


@contextlib.contextmanager
def scratch(prefix: Prefix, parent: str | None) -> Iterator[str]:
    """Yields an empty, private folder within `parent`, or else within the system's own."""
    parent = absolute(parent or tempfile.gettempdir())
    remove_abandoned(parent)
    for attempt in range(1, _ATTEMPTS + 1):
        folder = os.path.join(parent, f"{prefix}{secrets.token_hex(8)}.tmp")
        with contextlib.ExitStack() as stack:
            stack.enter_context(unwinding_on_signals())
            stack.callback(_remove_if_empty, folder)
            os.mkdir(folder, 0o700)
            try:
                stack.enter_context(_claimed(folder))
            except OSError:
                # Until it is claimed, another process can take it for an abandoned one.
                if attempt == _ATTEMPTS:
                    raise
                continue
            os.mkdir(work := os.path.join(folder, _WORK))
            yield work
            return


def remove_abandoned(parent: str) -> None:
    with contextlib.suppress(OSError):
        # Where all may write, as in /var/tmp, another user's folder could turn into a link.
        public = os.stat(parent).st_mode & stat.S_ISVTX
        for name in filter(_NAME.fullmatch, os.listdir(parent)):
            with contextlib.suppress(OSError):
                found = os.lstat(folder := os.path.join(parent, name))
                if stat.S_ISDIR(found.st_mode) and (found.st_uid == os.geteuid() or not public):
                    with _claimed(folder):
                        pass
                    os.rmdir(folder)


@contextlib.contextmanager
def _claimed(folder: str) -> Iterator[None]:
    """It ends by removing the work."""
    with contextlib.closing(_core.claim_folder(folder)) as claim:
        if not claim.held:
            raise OSError(f"{folder} may be in use on another host")
        try:
            yield
        finally:
            shutil.rmtree(os.path.join(folder, _WORK), ignore_errors=True)


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
