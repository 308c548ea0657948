"""Lets a run save before SIGTERM or Ctrl-C ends it."""

import contextlib
import signal
from typing import NoReturn, Self

from ..._base.signals import taking_stop_signals
from ..._dist.group import Group, gathered


class StopRequest:
    """Entered on the main thread, it holds the first signal back. A second one stops at once."""

    def __init__(self) -> None:
        self._received = self._agreed = 0
        self._handlers = contextlib.ExitStack()

    def __bool__(self) -> bool:
        return self._agreed != 0

    def __enter__(self) -> Self:
        self._handlers.enter_context(taking_stop_signals(self._receive))
        return self

    def __exit__(self, *_: object) -> None:
        self._handlers.close()

    def share(self, group: Group | None) -> None:
        """Makes a signal count. One to any process of a job is one to all."""
        self._agreed = max(gathered(group, self._received))

    def stop(self) -> NoReturn:
        if (number := self._received or self._agreed) == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + number)

    def _receive(self, number: int) -> None:
        repeated = self._received != 0
        self._received = number
        if repeated:
            self.stop()
