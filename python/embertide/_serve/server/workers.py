"""The threads that decode and score, so that the event loop stays free to answer or refuse."""

import asyncio
import os
import threading
from collections.abc import Callable
from typing import Any

from ... import _core
from .limits import Refusal

THREAD_NAME = "embertide-request"


class Workers:
    """Only the loop's thread calls it. Unlike an executor, it bounds its queue."""

    def __init__(self, threads: int, most_waiting: int) -> None:
        self._most_waiting, self._taken = most_waiting, 0
        self._threads = [
            threading.Thread(target=self._work, name=THREAD_NAME, daemon=True)
            for _ in range(threads)
        ]

    def __enter__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._signal = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._jobs = _core.RequestQueue(self._signal)
        self._loop.add_reader(self._signal, self._settle_answers)
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._jobs.close()
        for thread in self._threads:
            thread.join()
        self._loop.remove_reader(self._signal)
        os.close(self._signal)
        del self._jobs  # the collector cannot see what its last jobs hold

    @property
    def waiting(self) -> int:
        return max(self._taken - len(self._threads), 0)

    @property
    def capacity(self) -> int:
        return len(self._threads) + self._most_waiting

    def run(
        self,
        work: Callable[..., Any],
        *arguments: Any,
        scorer: _core.JsonScorer | None = None,
        body: bytes = b"",
    ) -> asyncio.Future[Any]:
        """What `work` raises becomes a `Refusal`. If `scorer` answers `body`, which takes no GIL,
        that is the result, and `work` is not called."""
        if self._taken >= self.capacity:
            raise Refusal(503, f"the queue is at its limit of {self._most_waiting:,} (--max-queue)")
        self._taken += 1
        self._jobs.put((future := self._loop.create_future(), work, arguments), scorer, body)
        return future

    def _work(self) -> None:
        take: Callable[[], Any] = self._jobs.take
        while job := take():
            self._loop.call_soon_threadsafe(self._settle, job[0], _outcome(*job))
            del job  # an idle thread must not hold a body, or a revision

    def _settle_answers(self) -> None:
        os.eventfd_read(self._signal)
        job: Any
        for job, answer in self._jobs.take_answers():
            self._settle(job[0], answer)

    def _settle(self, future: asyncio.Future[Any], outcome: object) -> None:
        self._taken -= 1
        if future.cancelled():
            return
        if isinstance(outcome, Refusal):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _outcome(future: asyncio.Future[Any], work: Callable[..., Any], arguments: Any) -> object:
    try:
        return None if future.cancelled() else work(*arguments)
    except Exception as error:
        # A new one has no traceback, whose frames would hold the request.
        refusal = Refusal.of(error)
        return Refusal(refusal.status, refusal.cause)
