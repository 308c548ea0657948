"""Output files that appear whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator

from ._data.files import File


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """Yields a path to write to, which takes the place of `path` if the block succeeds."""
    folder = os.path.dirname(path) or "."
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write {path}: it is not a regular file")
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def check_not_input(path: str, files: Iterable[File]) -> None:
    local = (file for file in files if file.system is None)
    if "://" in path:
        raise ValueError(f"cannot write {path}: the output must be a local file")
    if os.path.exists(path) and any(os.path.samefile(path, file.path) for file in local):
        raise ValueError(f"the output would overwrite the input file {path}")
