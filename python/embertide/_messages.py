"""What the library tells its user. With no logging set up, these lines go to stderr."""

import logging

note = logging.getLogger("embertide").warning


def printable(text: object) -> str:
    """Escapes control characters, so that users' text cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
