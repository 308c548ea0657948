"""Lets a run save before SIGTERM or Ctrl-C ends it."""

import signal
import threading
from typing import Any, NoReturn, Self

from ..._dist.group import Group, gathered


class StopRequest:
    """Entered on the main thread, it holds the first signal back. A second one stops at once."""

    def __init__(self) -> None:
        self._received = self._agreed = 0
        self._earlier: dict[int, Any] = {}

    def __bool__(self) -> bool:
        return self._agreed != 0

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not None:
                    self._earlier[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def share(self, group: Group | None) -> None:
        """Makes a signal count. One to any process of a job is one to all."""
        self._agreed = max(gathered(group, self._received))

    def stop(self) -> NoReturn:
        if (number := self._received or self._agreed) == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + number)

    def _receive(self, number: int, _: object) -> None:
        repeated = self._received != 0
        self._received = number
        if repeated:
            self.stop()
