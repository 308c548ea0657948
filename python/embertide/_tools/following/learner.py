"""Trains a model on one file after another, and saves and publishes it in between."""

import dataclasses
import json
import math
import time
from collections.abc import Callable
from typing import Any

from ... import _core
from ..._base.face import inner
from ..._base.messages import Notes
from ..._base.progress import Progress, say
from ..._data.carried import HISTORIES
from ..._data.reading.background import POLL_SECONDS, running
from ..._data.reading.data import Data
from ..._graph.units import loss_unit
from ..._model.checkpoints import is_in_use
from ..._model.fit.history import History, finite
from ..._model.fit.job import Job
from ..._model.fit.plan import NO_LIMIT, Plan
from ..._model.live import LiveModel
from ..._model.record import Record
from ..._model.scoring import described, over_labels
from .files import TARGETS
from .ledger import Ledger, Taken
from .publisher import Publisher

# A save waits for so many times the last one's length, and longer while there are rows to train on.
IDLE_WAIT, BUSY_WAIT, BUSY_SECONDS = 10, 20, 60.0
TRAINING_SHARE = 0.5  # of the time, at least, however long publishing takes
_NEVER, _BEHIND = -1, -2  # in place of the published step


class Learner:
    """The model is saved in `out`, whole, with the ledger. So a kill loses both or neither."""

    def __init__(self, model: LiveModel, job: Job, ledger: Ledger, plan: Plan, out: str) -> None:
        self.model, self.job, self.ledger, self._plan, self._out = model, job, ledger, plan, out
        self.history: History | None = None
        self._publisher: Publisher | None = None
        self._store, self._note = model.link.core, Notes()
        settings = {"decay_steps": job.decay_steps, "first_step": job.steps}
        self._trainer = _core.Trainer(
            model.core, json.dumps(dataclasses.asdict(plan.recipe) | settings)
        )
        self._scores = _core.Progressive(model.core)
        self._trainer.score_first(self._scores)
        self._logged = self._trainer.totals()
        self._kept = Record(model.core, 0, resumed=job.steps > 0, again=False)
        self._loss_unit = loss_unit(inner(model.schema).labels)
        self._seconds = 0.0
        self.unsaved = self._save_wanted = False
        self._saved_at, self._save_seconds = time.monotonic(), 0.0
        self._published_step, self._by_deltas = _NEVER, True
        self._publish_at, self._every = math.inf, 0.0

    def publish_to(self, publisher: Publisher, every: float) -> None:
        self._publisher, self._every, self._publish_at = publisher, every, time.monotonic() + every
        definition = self.model.definition()
        trained = [x for x in definition["tables"] if x["name"] not in definition.get("frozen", ())]
        self._by_deltas = not any(x["optimizer"].get("row_decay") for x in trained)
        if not self._by_deltas:
            self._note(
                "--row-decay changes every row in every step, so whole exports are published"
            )

    @property
    def goes_on(self) -> bool:
        return self.job.steps < self._plan.last_step

    def train(self, name: str, data: Data, record: Taken, stopping: Callable[[], bool]) -> bool:
        """Takes the batches of the record's `order`. Returns whether it came to their end."""
        job, plan, order, first_row = self.job, self._plan, record.order, self.job.rows
        assert order is not None
        reading = data.open(self.model.schema, TARGETS, self._store.threads)
        _core.tell_spellings(self.model.core, reading.source, bool(plan.keep_spelling), False)
        periods = plan.log_every if self.history else NO_LIMIT, plan.checkpoint_every or NO_LIMIT
        self._scores.take_metrics()
        with (
            running(reading.feed(self.model.core, _core.ReadOrder(**order))) as feed,
            Progress(name, (record.rows or 0) - record.first_row, plan.verbose) as progress,
        ):
            while not feed.finished and self.goes_on and not stopping():
                steps = min(plan.last_step - job.steps, *(x - job.steps % x for x in periods))
                if self._advance(feed, min(steps, self._kept.steps_to_next(job.steps)), order):
                    if self.history and job.steps % plan.log_every == 0:
                        self._log_training()
                    self._save_wanted |= job.steps % periods[1] == 0
                progress.update(job.rows - first_row)
                if not feed.finished:
                    self.attend(idle=False)
        if job.rows > first_row:
            self._log_scores(name, job.rows - first_row)
        if feed.finished and (logs := data.own_logs(self.model.schema)):
            self.model.core.attach(HISTORIES, logs[1].path)
            if self._published_step != _NEVER:
                self._published_step = _BEHIND
        return feed.finished

    def _advance(self, feed: _core.Feed, most_steps: int, order: dict[str, Any]) -> int:
        before, started = self._trainer.totals(), time.perf_counter()
        try:
            self._trainer.run(feed, most_steps, POLL_SECONDS)
        finally:
            after = self._trainer.totals()
            self._seconds += time.perf_counter() - started
            self.job.steps += after.steps - before.steps
            self.job.rows += after.rows - before.rows
            order["first_batch"] += after.batches - before.batches
            loss = (after.loss - before.loss) * self._loss_unit
            self._kept.add_loss(self.job.steps, after.rows - before.rows, loss)
            self.unsaved = True
        return after.steps - before.steps

    def _log_training(self) -> None:
        before, self._logged = self._logged, self._trainer.totals()
        loss = (self._logged.loss - before.loss) / (self._logged.rows - before.rows)
        self._tell("train", {"loss": loss * self._loss_unit, "rate": self._logged.rate})

    def _log_scores(self, name: str, rows: int) -> None:
        labels = self.model.schema.labels
        scores = over_labels(dict(zip(labels, self._scores.take_metrics(), strict=True)))
        if self._plan.verbose:
            say(f"{name}: {rows:,} rows; progressive {described(scores)}")
        self._tell("progressive", {"file": name, "file_rows": rows, **scores})

    def _tell(self, event: str, values: dict[str, Any]) -> None:
        if self.history:
            place = {
                "step": self.job.steps,
                "total_step": self._store.steps(),
                "rows": self.job.rows,
            }
            self.history({"event": event, **place, **values})

    def check_finite(self) -> None:
        if not self._scores.is_finite():
            raise ValueError(
                f"training diverged by step {self.job.steps}: the model's scores are not finite, "
                "so it was neither saved nor published; try a lower learning rate"
            )

    def attend(self, idle: bool) -> None:
        """Publishes and saves, if it is time to."""
        # The first export need not wait once there is nothing more to learn.
        if time.monotonic() >= self._publish_at or (idle and self._published_step == _NEVER):
            self._publish()
        waited = time.monotonic() - self._saved_at
        least = (
            IDLE_WAIT * self._save_seconds
            if idle
            else max(BUSY_WAIT * self._save_seconds, BUSY_SECONDS)
        )
        unpublished = self._published_step not in (_BEHIND, self._store.steps())
        in_the_way = unpublished and time.monotonic() + self._save_seconds > self._publish_at
        if self._save_wanted or (self.unsaved and waited >= least and not (idle and in_the_way)):
            self._try_to_save()

    def _publish(self) -> None:
        steps, started = self._store.steps(), time.monotonic()
        if self._publisher is None or steps in (0, self._published_step):
            return
        self.check_finite()
        try:
            if self._publisher.publish(self.model.core, self._by_deltas, self._try_to_save):
                self._published_step = steps
        except OSError as error:
            self._note(f"cannot publish for now, and training goes on: {error.strerror or error}")
            self._published_step = _BEHIND
        spent = time.monotonic() - started
        self._publish_at = started + max(self._every, spent / (1 - TRAINING_SHARE))

    def _try_to_save(self) -> bool:
        if self._publisher and self._publisher.reads_model:
            return False
        try:
            self._save()
        except OSError as error:
            if not is_in_use(error):
                raise
            return False
        return True

    def _save(self) -> None:
        self.check_finite()
        started, job = time.monotonic(), self.job
        progress: dict[str, Any] = {
            "epochs": job.first_epoch,
            "threads": self._store.threads,
            "processes": 1,
            "precision": self._plan.precision,
        }
        progress |= {"job": finite(dataclasses.asdict(job)), "follow": self.ledger.saved()}
        self._kept.count(self._trainer, True, None)
        self.model.core.set_progress(json.dumps(progress | {"record": finite(self._kept.saved)}))
        if self.history:
            self.history.flush()
        self.model.save(self._out)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started
        self.unsaved = self._save_wanted = False
        if self._plan.checkpoints:
            self._plan.checkpoints.clear()  # those of an earlier run

    def finish(self) -> None:
        if self._publisher:
            self._publisher.call_off()
        self._publish()
        while self.unsaved and not self._try_to_save():
            self._note(f"waiting to save, since another process is reading {self._out}")
            time.sleep(POLL_SECONDS)

    def result(self) -> dict[str, Any]:
        return {
            "rows": self.job.rows,
            "steps": self.job.steps,
            "keys": self.model.keys(),
            "seconds": self._seconds,
            "samples_per_second": self._trainer.totals().rows / (self._seconds or 1),
            "set_aside": self.ledger.faults(),
        }
