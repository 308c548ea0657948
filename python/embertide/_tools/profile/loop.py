"""`embertide.profile`, around a loop of the user's."""

import os
import sys
from typing import Any, Self

from ..._base.arguments import PathLike
from ..._base.progress import say
from ..._dist.group import rank
from . import report
from .findings import find
from .recording import Recording, open_stores
from .sampler import Sampler
from .timeline import Timeline
from .wording import as_text


class Profile:
    """After its block, `result` has the figures, and `str` gives their summary."""

    def __init__(self, folder: PathLike | None, verbose: bool) -> None:
        self._folder = None if folder is None or rank() > 0 else os.path.abspath(folder)
        self._verbose = verbose
        self.result: dict[str, Any] = {}

    def __enter__(self) -> Self:
        if self._folder:
            report.make_folder(self._folder)
        self._recording = Recording()
        self._sampler = Sampler(self._recording, sys._getframe(1).f_back)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        sampled, recording = self._sampler.stop(), self._recording
        recording.stop(self._sampler.gave_up_at)
        cut_short = self._sampler.gave_up_at is not None
        del self._sampler, self._recording
        # Ctrl-C is how one ends a long loop.
        if error not in (None, KeyboardInterrupt):
            return
        timeline = Timeline.blank(recording.begin, recording.end, "compute")
        timeline = timeline.covered(sampled).covered(recording.spans)
        self.result = find(recording, timeline.seconds(), open_stores(), command=False)
        self.result["cut_short"] = cut_short
        if self._folder:
            self.result |= report.write(self._folder, self.result, timeline, recording.gauges)
        if self._verbose:
            say(str(self))

    def __str__(self) -> str:
        if not self.result:
            return "no profile has been taken"
        lines = [as_text(self.result)]
        lines += ["The profile filled up before the block ended."] * self.result["cut_short"]
        lines += [f"The report is {self.result.get('report')}"] * bool(self._folder)
        return "\n".join(lines)


def profile(report: PathLike | None = None, *, verbose: bool = True) -> Profile:
    """`with profile():` finds where the time of any training loop goes, and prints that at its end.

    The loop need not use Embertide. `report` is a folder for an HTML page and a Perfetto trace.
    """
    return Profile(report, verbose)
