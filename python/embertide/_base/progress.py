"""Progress: a bar on a terminal or in a notebook, and a line now and then in a log."""

import datetime
import sys
import time
from typing import Any, Self

from . import markup, messages
from .messages import printable

LOG_SECONDS = 10.0
NOTEBOOK_SECONDS = 0.25  # a server drops the output of a kernel that sends too much


def say(text: str) -> None:
    if not messages.quiet:
        print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


class _Log:
    seconds = LOG_SECONDS  # before the first status, and between two

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total = title, total

    def start(self) -> None:
        pass

    def show(self, rows: int, status: str) -> None:
        say(f"{self._title}: {status}")

    def stop(self) -> None:
        pass


class _Terminal(_Log):
    seconds = 0.0

    def start(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn(self._title),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.description}"),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
        )
        self._task = self._bar.add_task("", total=self._total if self._total > 0 else None)
        self._bar.start()

    def show(self, rows: int, status: str) -> None:
        self._bar.update(self._task, completed=rows, description=status, refresh=True)

    def stop(self) -> None:
        self._bar.stop()


class _Notebook(_Log):
    """One output that is rewritten. Unlike rich's bar, it needs no widgets."""

    seconds = NOTEBOOK_SECONDS
    _output: Any = None

    def show(self, rows: int, status: str) -> None:
        done = f' value="{rows}" max="{self._total}"' * (self._total > 0)
        html = f"{markup.text(self._title)} <progress{done}></progress> {status}"
        forms = {"text/plain": f"{self._title}: {status}", "text/html": html}
        if self._output:
            self._output.update(forms, raw=True)
        else:
            self._output = sys.modules["IPython"].display.display(forms, raw=True, display_id=True)

    def stop(self) -> None:
        if self._output:
            self._output.update({"text/plain": "", "text/html": ""}, raw=True)


def _outlet() -> type[_Log]:
    if (ipython := sys.modules.get("IPython")) and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook
    return _Terminal if sys.stderr.isatty() else _Log


class Progress:
    def __init__(self, title: str, total: int, enabled: bool) -> None:
        self._total = total
        self._started = self._shown = time.monotonic()
        self._outlet = _outlet()(title, total) if enabled and not messages.quiet else None

    def __enter__(self) -> Self:
        if self._outlet:
            self._outlet.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._outlet:
            self._outlet.stop()

    def update(self, rows: int, loss: float | None = None) -> None:
        now = time.monotonic()
        if not self._outlet or rows == 0 or now - self._shown < self._outlet.seconds:
            return
        self._shown, rate = now, rows / max(now - self._started, 1e-9)
        left = datetime.timedelta(seconds=round(max(self._total - rows, 0) / rate))
        shown_loss = "" if loss is None else f", loss {loss:.4f}"
        status = f"{rows:,} rows, {rate:,.0f}/s{shown_loss}" + f", {left} left" * (self._total > 0)
        self._outlet.show(rows, status)
