"""Keeps a stray quote from joining the rows of delimited text."""

from collections.abc import Callable

from ... import _core
from .byte_stream import as_array


def as_text(cell: bytes) -> bytes:
    """The spelling of a cell in which its quotes are ordinary characters."""
    return b'"' + cell.replace(b'"', b'""') + b'"'


def whole_rows(
    lines: bytes, separator: str, width: int, longest: int, mend: Callable[[bytes], bytes]
) -> tuple[bytes, bytes]:
    """Returns the whole rows and the rest. `mend` rewrites each cell with a stray quote.

    The engine's `whole_rows` says which those are, by `width` and `longest`.
    """
    if b'"' not in lines:
        return lines, b""
    end, strays = _core.whole_rows(as_array(lines), separator, width, longest)
    parts, done = [], 0
    for first, last in strays:
        parts += [lines[done:first], mend(lines[first:last])]
        done = last
    return b"".join([*parts, lines[done:end]]), lines[end:]
