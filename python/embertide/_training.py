"""Drives the engine's training loop: epochs, checkpoints, progress and evaluation."""

import contextlib
import dataclasses
import json
import time
from typing import Any

from . import _core
from ._checkpoints import CheckpointFolder
from ._data.background import POLL_SECONDS, running
from ._data.dataset import Dataset
from ._data.schema import Schema
from ._job import Job
from ._messages import note
from ._progress import Progress, say
from ._scoring import Scoring
from ._signals import StopRequest

NO_LIMIT = 2**63 - 1
_TARGETS = _core.Targets.weighted_labels


@dataclasses.dataclass
class Schedule:
    epochs: int = 1
    max_steps: int = NO_LIMIT
    checkpoints: CheckpointFolder | None = None
    checkpoint_every: int = NO_LIMIT
    resume: bool = False
    verbose: bool = False
    # What else must be the same for a run to resume.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)


def new_job(schema: Schema, data: Dataset, settings: dict[str, Any], first_epoch: int = 0) -> Job:
    return Job(data._order(schema) | settings, data._digests(schema), first_epoch)


class Training:
    def __init__(self, model: _core.Model, schema: Schema, data: Dataset, plan: Schedule) -> None:
        self._model = model
        self._plan = plan
        self._trainer = _core.Trainer(model)
        self._data, self._schema = data, schema
        self._threads = model.tables().threads
        self._source, self._epoch_rows = data._open(schema, _TARGETS, self._threads)
        if plan.epochs > 1:
            data._check_repeatable()
        saved = json.loads(model.progress())
        self._job = new_job(schema, data, plan.settings, saved.get("epochs", 0))
        if plan.resume and "job" in saved:
            self._resume(saved)
        self._seconds = 0.0
        self._stop = StopRequest()

    def _resume(self, saved: dict[str, Any]) -> None:
        job = Job(**saved["job"])
        if differences := job.differences(self._job):
            raise ValueError(f"cannot resume: {'; '.join(differences)}")
        if saved["threads"] != self._threads:
            note("the thread count has changed, so the rounding will differ from an unbroken run's")
        if self._plan.verbose:
            say(f"resuming after step {job.steps:,}")
        self._job = job

    def run(self, holdout: Scoring | None) -> dict[str, Any]:
        job = self._job
        with self._stop if self._plan.checkpoints else contextlib.nullcontext():
            try:
                result = self._train(holdout)
            except _core.BudgetError:
                if self._plan.checkpoints and self._trainer.totals().steps:
                    self._last_checkpoint()
                raise
            finally:
                self._record()
        return (
            result
            | (self._data.skipped if self._data._skipped else {})
            | {
                "rows": job.rows,
                "steps": job.steps,
                "seconds": self._seconds,
                "samples_per_second": self._trainer.totals().rows / (self._seconds or 1),
                "epochs": [*job.epochs, result] if job.epoch_rows else job.epochs,
            }
        )

    def _train(self, holdout: Scoring | None) -> dict[str, Any]:
        job, result = self._job, None
        while len(job.epochs) < self._plan.epochs and job.steps < self._plan.max_steps:
            title = f"epoch {len(job.epochs) + 1}/{self._plan.epochs}"
            self._run_epoch(title)
            result = self._summarise(title, holdout)
        return result or self._summarise("nothing is left to train", holdout)

    def _summarise(self, title: str, holdout: Scoring | None) -> dict[str, Any]:
        result = self._job.epoch_result() if self._job.epoch_rows else self._job.epochs[-1]
        summary = f"{title}: {result['rows']:,} rows, loss {result['loss']:.4f}"
        if holdout:
            scores = holdout.evaluate(self._stop_if_asked)
            result |= {
                name: scores[name] for name in ("auc", "logloss", "labels") if name in scores
            }
            summary += f"; evaluation AUC {scores['auc']:.4f}, log loss {scores['logloss']:.4f}"
        if self._plan.verbose:
            say(summary)
        return result

    def _run_epoch(self, title: str) -> None:
        job, plan = self._job, self._plan
        epoch = job.first_epoch + len(job.epochs)
        order = self._data._read_order(self._schema, epoch, job.epoch_steps)
        first_row = job.epoch_rows
        most_rows = (plan.max_steps - job.steps) * self._data.batch_size
        started = time.perf_counter()
        with (
            running(_core.Feed(self._model, self._source, order, _TARGETS)) as feed,
            Progress(title, min(self._epoch_rows - first_row, most_rows), plan.verbose) as progress,
        ):
            while not feed.finished and job.steps < plan.max_steps:
                to_checkpoint = plan.checkpoint_every - job.steps % plan.checkpoint_every
                taken = self._advance(feed, min(to_checkpoint, plan.max_steps - job.steps))
                self._stop_if_asked()
                if taken == to_checkpoint:
                    self._checkpoint()
                progress.update(job.epoch_rows - first_row, job.epoch_loss / max(job.epoch_rows, 1))
            self._seconds += time.perf_counter() - started
        self._data._after_pass()
        if job.epoch_rows == 0:
            raise ValueError("the training data has no rows, or fewer than one batch to keep")
        if feed.finished:
            self._epoch_rows = job.epoch_rows
            job.finish_epoch()

    def _advance(self, feed: _core.Feed, most_steps: int) -> int:
        job, before = self._job, self._trainer.totals()
        try:
            self._trainer.run(feed, most_steps, POLL_SECONDS)
        finally:
            after = self._trainer.totals()
            job.steps += after.steps - before.steps
            job.rows += after.rows - before.rows
            job.epoch_steps += after.steps - before.steps
            job.epoch_rows += after.rows - before.rows
            job.epoch_loss += after.loss - before.loss
        return after.steps - before.steps

    def _record(self) -> None:
        job = dataclasses.asdict(self._job)
        # JSON has no NaN, which is the AUC of one class.
        job["epochs"] = json.loads(json.dumps(job["epochs"]), parse_constant=lambda _: None)
        begun = job["first_epoch"] + len(job["epochs"]) + (job["epoch_steps"] > 0)
        progress = {"epochs": begun, "threads": self._threads, "job": job}
        self._model.set_progress(json.dumps(progress))

    def _checkpoint(self) -> str:
        assert self._plan.checkpoints
        self._record()
        return self._plan.checkpoints.save(self._model, self._job.steps)

    def _stop_if_asked(self) -> None:
        if self._stop:
            self._last_checkpoint()
            self._stop.stop()

    def _last_checkpoint(self) -> None:
        note("stopped after step %d, with a checkpoint in %s", self._job.steps, self._checkpoint())
