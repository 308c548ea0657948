"""What the library tells its user. With no logging set up, these lines go to stderr."""

import contextlib
import logging
import weakref
from collections.abc import Iterator, Sequence

quiet = False  # in all of a job's processes but the first

_logger = logging.getLogger("embertide")
_logger.addFilter(lambda _: not quiet)
note = _logger.warning


def printable(text: object) -> str:
    """Escapes control characters, so that users' text cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class Notes:
    """Says each thing once."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            note("%s", printable(message))

    @contextlib.contextmanager
    def covering(self) -> Iterator[None]:
        """Within it, what any part says counts as said by this."""

        def is_new(record: logging.LogRecord) -> bool:
            known = record.getMessage() in self._said
            self._said.add(record.getMessage())
            return not known

        _logger.addFilter(is_new)
        try:
            yield
        finally:
            _logger.removeFilter(is_new)


_notes = weakref.WeakKeyDictionary[object, Notes]()


def note_once(owner: object, message: str) -> None:
    """Once for each owner, such as a table, since the next model may have one of that name."""
    _notes.setdefault(owner, Notes())(message)


def note_lazy(tables: Sequence[str]) -> None:
    if tables:
        note(
            "the optimizer becomes lazy for %s: momentum and weight decay move only the rows in a "
            "batch, so the numbers will differ from the original's",
            listed(tables),
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names]
    if len(shown) > most:
        shown[most - 4 : -2] = ["..."]
    return ", ".join(shown)
