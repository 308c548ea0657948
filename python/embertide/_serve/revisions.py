"""The layout of a published folder: numbered exports and deltas, and a pin."""

import os
import re
from dataclasses import dataclass

from .._model.checkpoints import MANIFEST

PIN = "pinned"

_NAME = re.compile(r"([0-9]{1,18})-(export|delta)")
_PINNED = re.compile(r"([0-9]{1,18})(-\w+)?")  # a revision's whole name will do too


@dataclass(frozen=True, order=True)
class Entry:
    """An export sorts after the delta that leads to the same revision."""

    number: int
    whole: bool
    path: str

    @property
    def manifest(self) -> str:
        return os.path.join(self.path, MANIFEST)


def new_entry(folder: str, number: int, whole: bool) -> Entry:
    name = f"{number:08}-{'export' if whole else 'delta'}"
    return Entry(number, whole, os.path.join(folder, name))


def entries(folder: str) -> list[Entry]:
    """Oldest first. Some may not have their manifest yet."""
    named = filter(None, map(_NAME.fullmatch, os.listdir(folder)))
    return sorted(Entry(int(x[1]), x[2] == "export", os.path.join(folder, x[0])) for x in named)


def pinned(folder: str) -> int | None:
    """Raises ValueError unless the pin is absent or holds a revision."""
    try:
        with open(path := os.path.join(folder, PIN), "rb") as file:
            start = file.read(100)
    except FileNotFoundError:
        return None
    # PowerShell's `echo` writes UTF-16.
    text = start.replace(b"\0", b"").decode("ascii", "ignore").strip()
    if not (found := _PINNED.fullmatch(text)):
        raise ValueError(f"{path} must hold a revision's number, not {text!r}")
    return int(found[1])
