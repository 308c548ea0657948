"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import datetime
import sys
import time
from typing import Self

from . import messages
from .messages import printable

LOG_SECONDS = 10.0


def say(text: str) -> None:
    if not messages.quiet:
        print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


class Progress:
    def __init__(self, title: str, total: int, enabled: bool) -> None:
        self._title = title
        self._total = total
        self._enabled = enabled
        self._started = self._logged = time.monotonic()
        self._bar = None
        if enabled and not messages.quiet and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn(title),
                progress.BarColumn(bar_width=None),
                progress.TextColumn("{task.description}"),
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
            )
            self._task = self._bar.add_task("", total=total if total > 0 else None)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, rows: int, loss: float | None = None) -> None:
        now = time.monotonic()
        if not self._enabled or rows == 0:
            return
        rate = rows / max(now - self._started, 1e-9)
        left = datetime.timedelta(seconds=round(max(self._total - rows, 0) / rate))
        shown_loss = "" if loss is None else f", loss {loss:.4f}"
        status = f"{rows:,} rows, {rate:,.0f}/s{shown_loss}" + f", {left} left" * (self._total > 0)
        if self._bar:
            self._bar.update(self._task, completed=rows, description=status, refresh=True)
        elif now - self._logged >= LOG_SECONDS:
            self._logged = now
            say(f"{self._title}: {status}")
