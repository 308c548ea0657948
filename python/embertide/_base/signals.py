"""Lets a writer clean up after SIGTERM, and a long job end in good order."""

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def taking_stop_signals(handler: Callable[[int], object]) -> Iterator[None]:
    """On the main thread, `handler` gets the numbers of SIGINT and SIGTERM during the block.

    A handler of a program that embeds Python is left in place, since it could not be put back.
    """
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (earlier := signal.getsignal(number)) is not None:
                    stack.callback(signal.signal, number, earlier)
                    signal.signal(number, lambda received, _: handler(received))
        yield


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
