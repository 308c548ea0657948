"""`embertide.profile`, around a loop of the user's or of a whole job."""

import os
import sys
from typing import Annotated, Any, Self, Unpack

from ..._base.arguments import PathLike
from ..._base.keywords import ProfileOptions
from ..._base.options import Path, arguments, checked, declared
from ..._base.progress import say
from ..._dist.group import rank
from ..report_page import make_folder
from ..training.options import job_values, without_train_only
from ..training.run import in_processes, train
from . import report
from .findings import find
from .job import profile_job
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
            make_folder(self._folder)
        self._recording = Recording()
        self._sampler = Sampler(self._recording, sys._getframe(1).f_back)  # noqa: SLF001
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
        lines += ["The profile filled up before the block ended."] * self.result.get("cut_short", 0)
        lines += [f"The report is {self.result.get('report')}"] * bool(self._folder)
        return "\n".join(lines)

    __repr__ = __str__


@checked(without_train_only(declared(profile_job, train)))
def profile(
    report: Annotated[
        PathLike | None, Path("where to write the page and the trace", "DIR", section="profile")
    ] = None,
    *,
    verbose: bool = True,
    **job: Unpack[ProfileOptions],
) -> Profile:
    """`with profile():` finds where the time of any training loop goes, and prints that at its end.

    The loop need not use Embertide. `report` is a folder for an HTML page and a Perfetto trace.

    Given `train`'s options, it takes no block. It trains for up to `seconds`, projects the
    whole run from that, and returns the finished profile, for you to print.
    """
    made = Profile(report, verbose)
    if job:
        values, folder = job_values("profile", job), None if report is None else os.fspath(report)
        run = in_processes(profile_job, values)
        made.result = run(values, folder, verbose, **arguments(profile_job, job))
    return made
