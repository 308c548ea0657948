"""Profiles the first stretch of a model's training."""

import dataclasses
import os
import time
from collections import Counter
from typing import Annotated, Any

import numpy as np

from ... import _core
from ..._base.arguments import scratch_parent
from ..._base.face import inner
from ..._base.options import Real, Values
from ..._base.progress import say
from ..._base.scratch import scratch
from ..._data.reading.dataset import Dataset
from ..._dist.group import by_leader, current, gathered, rank
from ..._model.fit.job import Job
from ..._model.fit.plan import NO_LIMIT, Plan
from ..._model.model import Model
from ..report_page import make_folder
from ..training.run import open_job, plan_of
from . import report
from .findings import find
from .projection import Point, project
from .recording import Recording
from .timeline import NAMES, Timeline

LEAST_STEPS = 4


def profile_job(
    values: Values,
    folder: str | None,
    verbose: bool,
    seconds: Annotated[float, Real("how long to train", "S", below=3600, section="profile")] = 10,
) -> dict[str, Any]:
    """`values` are `train`'s options. `folder` is for the report, which rank 0 writes."""
    if folder is not None:
        by_leader(current(), lambda: make_folder(folder))
    whole_run = plan_of(values)
    recipe = whole_run.recipe
    # Finding the length of the whole run could take a pass over the data.
    steps = recipe.decay_steps or (2**40 if recipe.decay else None)
    unjudged = dataclasses.replace(recipe.without_evaluation(), decay_steps=steps)
    plan = Plan(whole_run.epoch_count, whole_run.max_steps, recipe=unjudged)
    with scratch("embertide-profile-", _spill_parent(values)) as spill_dir:
        model, data, holdout = open_job({**values, "spill_dir": spill_dir}, plan, verbose)
        if verbose:
            say(f"profiling for up to {seconds:g} s")
        stretch = Stretch(model, data, plan, seconds)
        result = stretch.result()
        if holdout:
            result = model.evaluate(holdout, group=recipe.group, verbose=verbose) | result
    if folder is not None and rank() == 0:
        result |= report.write(folder, result, stretch.timeline, stretch.recording.gauges)
    return result


def _spill_parent(values: Values) -> str | None:
    """On the disk that `train` would use, but not within a model's folder."""
    if not (values.get("spill_dir") or values.get("out")):
        return scratch_parent()
    folder: str = os.path.abspath(values.get("spill_dir") or os.path.join(values["out"], os.pardir))
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return scratch_parent(folder)


class Stretch:
    """It trains when it is made. In a job of several processes, stages are means over them."""

    def __init__(self, model: Model, data: Dataset, plan: Plan, seconds: float) -> None:
        live = inner(model)
        self._model, self._plan, self._seconds = live, plan, seconds
        self._step_rows = data.batch_size * plan.recipe.accumulate
        self._network_bytes = (
            live.core.network_bytes(data.batch_size) + live.core.read_network().nbytes
        )
        self._tables = [model.store[name] for name in model.store]
        self._points = [Point(0, 0, list(map(len, self._tables)))]
        self._epoch_rows = 0
        self.recording = Recording()
        try:
            self._fitted = live.fit(data, None, dataclasses.replace(plan, poll=self._poll))
        finally:
            self.recording.stop(self.recording.begin + round(self._points[-1].seconds * 1e9))
        spans, begin = self.recording.spans, self.recording.begin
        started = spans[spans[:, 0] == NAMES.index("forward"), 1].min(initial=self.recording.end)
        waits = np.isin(spans[:, 0], [NAMES.index("input"), NAMES.index("communication")])
        first_batch = spans[waits & (spans[:, 2] <= started), 2].max(initial=begin)
        self.timeline = Timeline.blank(begin, self.recording.end, "other").covered(
            np.vstack([spans, [NAMES.index("start"), begin, first_batch]])
        )

    def _poll(self, job: Job, epoch_rows: int) -> bool:
        self._epoch_rows = epoch_rows
        self.recording.poll()
        seconds = (time.monotonic_ns() - self.recording.begin) / 1e9
        if job.rows > self._points[-1].rows:
            self._points.append(Point(seconds, job.rows, list(map(len, self._tables))))
        return job.steps >= LEAST_STEPS and (seconds >= self._seconds or not _core.tracing())

    def result(self) -> dict[str, Any]:
        model, plan, rows = self._model, self._plan, self._fitted["rows"]
        every = gathered(model.group, self.timeline.seconds())
        seconds = {name: sum(each[name] for each in every) / len(every) for name in NAMES}
        counts: Counter[str] = Counter()
        for each in gathered(model.group, self.recording.counts):
            counts.update(each)
        self.recording.counts = Counter({name: n // len(every) for name, n in counts.items()})

        # A source of unknown length has no projection, unless the steps are limited.
        epoch_rows = self._epoch_rows or NO_LIMIT
        all_rows = max(min(epoch_rows * plan.epoch_count, plan.last_step * self._step_rows), rows)
        result = {name: self._fitted[name] for name in ("rows", "steps", "keys")} | find(
            self.recording,
            seconds,
            [model.link],
            command=True,
            network_bytes=self._network_bytes,
            start_weight=min(rows / min(epoch_rows, all_rows), 1),
        )
        result["samples_per_second"] = rows / result["seconds"]
        if all_rows < NO_LIMIT:
            resident = result["memory"]["peak"]
            result["projection"] = project(
                model, self._points, epoch_rows, all_rows, self._step_rows, resident
            )
        return result
