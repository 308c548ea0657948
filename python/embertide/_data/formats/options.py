"""What is known of a file before it is opened."""

import re
from dataclasses import dataclass

from ..._base.arguments import one_of
from .split import folded

_POSITIONAL = re.compile(r"c\d+")


@dataclass(frozen=True)
class TextOptions:
    """What the user said of text files. None leaves a thing to be found out."""

    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    quotes: bool | None = None

    def __post_init__(self) -> None:
        given = self.separator
        if given is not None and not (
            isinstance(given, str) and re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]{1,8}', given)
        ):
            raise ValueError(f"the separator must be up to 8 ASCII characters, not {given!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        one_of("quotes", self.quotes, True, False, None)
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise ValueError(
                f"encoding must be one such as 'cp1251' or 'shift_jis', not {self.encoding!r}"
            ) from None


@dataclass(frozen=True)
class Expected:
    """What is known of the columns beforehand. It settles whether a file has a header."""

    names: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    complete: bool = False  # whether `names` are all of a schema's columns, in order
    trailing_separator: bool = False  # whether an empty column came after those
    decimal: str | None = None  # for a file that does not show its own

    @property
    def positional(self) -> bool:
        return self.complete and self.names == tuple(f"c{i}" for i in range(len(self.names)))

    @property
    def by_number(self) -> bool:
        """Whether a column is asked for by the name that it has in a file with no header."""
        return any(map(_POSITIONAL.fullmatch, self.names))

    def named_in(self, cells: list[str]) -> bool:
        # A cell such as C1 is an id more often than it is the name that was made up for a column.
        names = {name if _POSITIONAL.fullmatch(name) else folded(name) for name in self.names}
        return any(cell in names or (folded(cell) in names and cell[:1] != "C") for cell in cells)
