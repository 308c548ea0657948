"""A run's checkpoints: whole saved models, in numbered folders under `checkpoints`."""

import contextlib
import fnmatch
import glob
import json
import os
import re
from typing import Any, Self

from .. import _core
from .._base.arguments import PathLike, absolute
from .._base.messages import note
from .._dist.group import Group, by_leader

MANIFEST = "embertide.json"
KEPT = 2

_NAME = re.compile(r"(\d{8})-step-\d+")


def is_saved(folder: PathLike) -> bool:
    return os.path.exists(os.path.join(folder, MANIFEST))


def is_in_use(error: Exception) -> bool:
    """Whether the engine found a folder locked, which will pass."""
    return "is in use by another" in str(error)


def manifest(folder: str, verify: bool = False) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(_core.read_manifest(folder, verify))
    return content


def _numbered(folder: PathLike) -> list[str]:
    root = os.path.join(folder, "checkpoints")
    names = os.listdir(root) if os.path.isdir(root) else []
    return [os.path.join(root, name) for name in sorted(names) if _NAME.fullmatch(name)]


def checkpoints(folder: PathLike) -> list[str]:
    """The whole checkpoints that a run has left in its folder, oldest first."""
    return [path for path in _numbered(folder) if is_saved(path)]


def latest_checkpoint(folder: PathLike) -> str:
    """Or else the folder itself."""
    return next(reversed(checkpoints(folder)), os.fspath(folder))


def remove_saved(checkpoint: str) -> None:
    """The manifest goes first, so that what a kill leaves of it is never taken for whole."""
    with contextlib.suppress(FileNotFoundError):
        os.remove(os.path.join(checkpoint, MANIFEST))
    for name in filter(_core.is_own_file, os.listdir(checkpoint)):
        os.remove(os.path.join(checkpoint, name))
    with contextlib.suppress(OSError):
        _core.lock_folder(checkpoint).close()  # which removes a killed save's lock file
        os.rmdir(checkpoint)


class CheckpointFolder:
    """While it is entered, no other run can use the folder. In a job, rank 0 looks after it."""

    def __init__(self, folder: PathLike, group: Group | None) -> None:
        self._folder = os.path.abspath(folder)
        self._root = os.path.join(self._folder, "checkpoints")
        self._own: list[str] = []
        self._group = group
        self._leads = group is None or group.rank == 0

    def __enter__(self) -> Self:
        by_leader(self._group, self._take)
        return self

    def _take(self) -> None:
        self._made = not os.path.exists(self._folder)
        os.makedirs(self._root, exist_ok=True)
        try:
            self._lock = _core.lock_folder(self._root)
        except OSError as error:
            raise type(error)(str(error).replace(self._root, self._folder)) from None
        self._remove_broken()

    def __exit__(self, *_: object) -> None:
        if not self._leads:
            return
        with contextlib.suppress(OSError):
            with contextlib.closing(self._lock):
                self._remove_broken()
            os.rmdir(self._root)
            if self._made and not is_saved(self._folder):
                self._remove_unused()

    def _remove_unused(self) -> None:
        """A run that saved nothing leaves no folder. Its own spill folders may still be claimed."""
        for name in glob.glob("embertide-spill*", root_dir=self._folder):
            spill = os.path.join(self._folder, name)
            if not any(map(_core.is_own_file, claims := os.listdir(spill))):
                for claim in fnmatch.filter(claims, ".embertide-*"):
                    os.remove(os.path.join(spill, claim))
            os.rmdir(spill)
        os.rmdir(self._folder)

    def save(self, model: _core.Model, step: int) -> str:
        """Adds a checkpoint, and then removes all but this run's latest."""
        earlier = by_leader(self._group, lambda: _numbered(self._folder))
        number = int(os.path.basename(earlier[-1])[:8]) + 1 if earlier else 1
        path = os.path.join(self._root, f"{number:08}-step-{step}")
        model.save(path)
        self._own = [*self._own, path][-KEPT:]
        for checkpoint in earlier:
            if self._leads and checkpoint not in self._own:
                remove_saved(checkpoint)
        return path

    def clear(self) -> None:
        for checkpoint in _numbered(self._folder) if self._leads else ():
            remove_saved(checkpoint)

    def _remove_broken(self) -> None:
        for checkpoint in _numbered(self._folder):
            if not is_saved(checkpoint):
                remove_saved(checkpoint)


def model_folder(folder: PathLike) -> str:
    """The folder itself, or the latest checkpoint if its run never finished."""
    if is_saved(folder) or not (found := checkpoints(folder)):
        return absolute(folder)
    note("%s holds no finished model, so its checkpoint %s is used", folder, found[-1])
    return absolute(found[-1])
