"""What is known of a file before it is opened."""

import re
from dataclasses import dataclass
from typing import Annotated, TypeAlias

from ..._base.arguments import one_of
from ..._base.options import Choice, Option, Path, Switch, check_fields
from .split import folded

_POSITIONAL = re.compile(r"c\d+")


Sources: TypeAlias = Annotated[
    object, Path("files, folders, globs or URIs", "DATA", name="data", many=True, positional=True)
]
SkipBadRows: TypeAlias = Annotated[
    bool, Switch("count bad rows and leave them out, instead of stopping", section="reading")
]


class _Separator(Option):
    def parse(self, text: str) -> str:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


@dataclass(frozen=True)
class TextOptions:
    """What the user said of text files. None leaves a thing to be found out."""

    separator: Annotated[
        str | None,
        _Separator(
            "what separates the cells of text (default: detected)", "TEXT", section="reading"
        ),
    ] = None
    header: Annotated[bool | None, Switch("whether the first row names columns")] = None
    decimal: Annotated[
        str | None,
        Choice("the decimal mark, '.' or ',' (default: detected)", "MARK", choices=(".", ",")),
    ] = None
    encoding: Annotated[
        str | None, Option("the text's encoding, such as cp1251 (default: Unicode)", "NAME")
    ] = None
    quotes: Annotated[bool | None, Switch("whether a quote that starts a cell encloses it")] = None

    def __post_init__(self) -> None:
        given = self.separator
        if given is not None and not (
            isinstance(given, str) and re.fullmatch(r'[^"\r\n\0\x80-\U0010ffff]{1,8}', given)
        ):
            raise ValueError(f"the separator must be up to 8 ASCII characters, not {given!r}")
        check_fields(self)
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
