"""A public class shows only what is promised. The package works with the object behind it."""

from typing import Any, Generic, TypeVar

Inner = TypeVar("Inner")
Made = TypeVar("Made", bound="Face[Any]")


class Face(Generic[Inner]):
    def __init__(self, inner: Inner) -> None:
        self._inner = inner


def inner(face: Face[Inner]) -> Inner:
    return face._inner  # noqa: SLF001


def around(kind: type[Made], behind: object) -> Made:
    """A face for what exists already."""
    made = kind.__new__(kind)
    Face.__init__(made, behind)
    return made
