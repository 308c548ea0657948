"""Checks of users' arguments. Each returns the value as a plain Python type."""

import numbers
import os
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

LARGEST_FLOAT = 1e30
LEAST_POSITIVE = 1 / LARGEST_FLOAT
LARGEST_SEED = 2**64 - 1
MOST_THREADS = 1024


def whole(name: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
    return int(value)


def real(name: str, value: object, least: float = 0, below: float = LARGEST_FLOAT) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not least <= float(value) < below:
        raise ValueError(f"{name} must be at least {least:g} and below {below:g}, not {value}")
    return float(value)


def positive(name: str, value: object) -> float:
    """Above zero, in 32 bits too."""
    return real(name, value, least=LEAST_POSITIVE)


def signed(name: str, value: object) -> float:
    return real(name, value, least=-LARGEST_FLOAT)


def absolute(path: PathLike) -> str:
    """The engine keeps saved folders' paths, which must outlast a change of working folder."""
    if not os.fspath(path):
        raise ValueError("the folder's path is empty")
    return os.path.join(os.getcwd(), path)


def scratch_parent(preferred: PathLike | None = None) -> str | None:
    """Where large temporary folders go. /tmp is often held in memory, and /var/tmp seldom."""
    parent = os.fspath(preferred or os.environ.get("TMPDIR") or "/var/tmp")
    return parent if os.access(parent, os.W_OK) else None


def seed_value(value: object) -> int:
    return whole("seed", value, 0, LARGEST_SEED)


def thread_count(value: object) -> int:
    """The engine reads 0 as every usable core."""
    return 0 if value is None else whole("threads", value, 1, MOST_THREADS)


def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(f"{name} must be text that is not empty, not {value!r}")
    return value


def one_of(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise ValueError(f"{name} must be one of {allowed}, not {value!r}")
