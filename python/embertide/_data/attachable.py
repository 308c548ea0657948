"""Mapped files that can travel with a model, as its attachments."""

import struct
import weakref
from collections.abc import Callable
from typing import IO, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.versions import check_version
from .formats.sorted_runs import mapping_of, unnamed_file

RESIDENT_BYTES = 8 << 20  # a smaller one is left in memory


class Attachable(Protocol):
    path: str | None  # the file to attach, while the object lives; None if it is a model's own


_Opened = TypeVar("_Opened", bound=Attachable)


class Trailer:
    """Such a file's last 24 bytes: one value of the `struct` type `value`, a version and a mark."""

    size = 24

    def __init__(self, what: str, value: str, version: int, mark: bytes) -> None:
        self._what, self._version, self._mark = what, version, mark
        self._layout = struct.Struct(f"<{value}Q8s")

    def packed(self, value: object) -> bytes:
        return self._layout.pack(value, self._version, self._mark)

    def value_in(self, whole: Any) -> Any:
        end = bytes(memoryview(whole)[-self.size :])
        if len(end) < self.size or not end.endswith(self._mark):
            raise ValueError(f"this is not a {self._what}")
        value, version, _ = self._layout.unpack(end)
        check_version(f"this {self._what}", version, self._version)
        return value


def written(
    write: Callable[[IO[bytes]], object], wrap: Callable[[NDArray[np.uint8]], _Opened]
) -> _Opened:
    """What `wrap` makes of a new file, which has no name and lasts as long as that does."""
    file = unnamed_file()
    try:
        write(file)
        opened = wrap(mapping_of(file))
    except BaseException:
        file.close()
        raise
    opened.path = f"/proc/self/fd/{file.fileno()}"
    weakref.finalize(opened, file.close)
    return opened
