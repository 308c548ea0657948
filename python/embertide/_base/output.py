"""Output files that appear whole or not at all, and errors that name them."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator

from .scratch import Prefix, scratch

# Only a write fails so, and these come with no file's name.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def writing(path: str, prefix: Prefix | None = None) -> Iterator[None]:
    """Makes a failed write name `path`, also in place of a scratch folder with this `prefix`.

    Other errors pass, since the block may be reading its input too.
    """
    try:
        yield
    except OSError as error:
        hidden = prefix is not None and prefix in str(error)
        if error.errno and (hidden or (error.errno in _NO_ROOM and error.filename is None)):
            raise OSError(error.errno, os.strerror(error.errno), path) from None
        if hidden:
            # The engine's messages end with the cause.
            raise type(error)(f"cannot write {path}: {str(error).rpartition(': ')[2]}") from None
        raise


@contextlib.contextmanager
def drafting(
    path: str, parent: str | None = None, prefix: Prefix = ".embertide-draft-"
) -> Iterator[str]:
    """Yields a scratch folder for the work on `path`, by default beside it."""
    parent = parent or os.path.dirname(path.rstrip(os.sep)) or "."
    os.makedirs(parent, exist_ok=True)
    with writing(path, prefix), scratch(prefix, parent) as folder:
        yield folder


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """Yields a path to write to, which takes the place of `path` if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write {path}: it is not a regular file")
    with drafting(path) as folder:
        yield (draft := os.path.join(folder, "draft"))
        os.replace(draft, path)


@contextlib.contextmanager
def replacing_folder(path: str) -> Iterator[str]:
    """Yields an empty folder, which takes the place of `path` if the block succeeds."""
    with drafting(path) as folder:
        os.mkdir(draft := os.path.join(folder, "draft"))
        yield draft
        # Until the new one is in place, the earlier one is kept out of any clean-up's reach.
        earlier = f"{path}.{secrets.token_hex(4)}.old"
        try:
            with contextlib.suppress(FileNotFoundError):
                os.rename(path, earlier)
            os.rename(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.rename(earlier, os.path.join(folder, "old") if os.path.exists(path) else path)
