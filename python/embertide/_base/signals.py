"""What SIGTERM and Ctrl-C do: let a writer clean up, or ask a run to save first."""

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn, Self

from .._dist.group import Group, gathered


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and a hang-up end the process only once the block has unwound, and so cleaned up.

    A signal that is ignored or has a handler is left so.
    """
    process, received = os.getpid(), 0

    def unwind(number: int, _: object) -> None:
        nonlocal received
        if os.getpid() != process:  # a forked child has nothing of its own to clean up
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not received:  # `timeout` and launchers send it twice
            received = number
            raise SystemExit(128 + number)

    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if _can_take(each)]
    try:
        for number in numbers:
            signal.signal(number, unwind)
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is unwind:
                signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received)


def _can_take(number: int) -> bool:
    # Unlike signal.getsignal, this sees the handlers that C libraries have set.
    unhandled = not ctypes.pythonapi.PyOS_getsig(int(number))
    return unhandled and threading.current_thread() is threading.main_thread()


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
