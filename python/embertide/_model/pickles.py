"""A pickle of a model or a predictor holds the files of its saved folder."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import _core
from .._base.arguments import PathLike, scratch_parent
from .._base.scratch import scratch
from .._base.versions import check_version
from .checkpoints import MANIFEST

VERSION = 1


def packed(save: Callable[[str], None], threads: int, near: PathLike | None) -> dict[str, Any]:
    """`near` is where a save can link spilled rows."""
    with scratch("embertide-pickle-", scratch_parent(near)) as folder:
        save(folder)
        files = {
            path.name: path.read_bytes()
            for path in sorted(Path(folder).iterdir())
            if _is_saved(path.name)
        }
    # Where all cores were used, all of the next machine's will be.
    limit = threads if threads < _core.usable_cores() else None
    return {"version": VERSION, "files": files, "threads": limit}


@contextlib.contextmanager
def unpacked(state: dict[str, Any]) -> Iterator[str]:
    """Yields the folder. What is opened from it keeps its files, also after they are removed."""
    check_version("this pickle", state["version"], VERSION)
    with scratch("embertide-pickle-", scratch_parent(state.get("path"))) as folder:
        for name, content in state["files"].items():
            if not _is_saved(name):
                raise ValueError(f"this pickle is damaged: a saved folder has no file {name!r}")
            Path(folder, name).write_bytes(content)
        yield folder


def _is_saved(name: str) -> bool:
    return name == MANIFEST or _core.is_own_file(name)
