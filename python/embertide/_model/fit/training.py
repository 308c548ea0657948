"""Drives the engine's training loop: epochs, evaluations, checkpoints, records and progress."""

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

from ... import _core
from ..._base.face import inner
from ..._base.markup import figure
from ..._base.messages import Notes, note
from ..._base.progress import Progress, say
from ..._data.carried import Carried
from ..._data.reading.background import POLL_SECONDS, running
from ..._data.reading.dataset import Dataset
from ..._data.schema.schema import Schema
from ..._dist.group import Group, gathered
from ..._graph.units import loss_unit
from ..record import Record
from ..scoring import described
from .history import History, finite
from .job import Job, Untold
from .mistakes import label_mistakes, new_columns
from .plan import NO_LIMIT, Plan, new_job
from .position import Position
from .stop import StopRequest
from .tuning import Tuning

LONG_WAIT_SECONDS = 5.0
FEW_ROWS = 100


class Holdout(Protocol):
    def evaluate(self, between_batches: Callable[[], None], /) -> dict[str, Any]: ...


class Training:
    def __init__(
        self, model: _core.Model, schema: Schema, dataset: Dataset, plan: Plan, group: Group | None
    ) -> None:
        self._group, data = group, inner(dataset)
        self._model, self._schema, self._plan = model, schema, plan
        self._threads = model.tables().threads
        self._processes = group.size if group else 1
        if not plan.resume:
            data.refresh()
        self._data = data = data.for_model(Carried.of(model), schema, learned=True)
        data.check_shared(schema, hint=plan.verbose)
        targets = _core.Targets.weighted_labels
        self._reading = plan.reading or data.open(schema, targets, self._threads)
        alike = data.group is not None and data.streams == 1
        _core.tell_spellings(model, self._reading.source, bool(plan.keep_spelling), alike)
        self._epoch_rows = self._reading.rows
        if plan.epoch_count > 1:
            data.check_repeatable()
        saved = json.loads(model.progress())
        self._job = new_job(schema, dataset, plan, saved.get("epochs", 0))
        self._untold, self._position = Untold(), Position(data.skipped, group)
        self._tuning = plan.tuning
        if plan.resume and "job" in saved:
            self._resume(saved)
        data.leave_with(model, schema)
        epoch_steps = self._epoch_rows // (data.batch_rows * plan.recipe.accumulate)
        again = "job" in saved and self._job.has_data_of(saved["job"])
        self._kept = Record(model, min(epoch_steps, plan.last_step), self._job.steps > 0, again)
        self._job.decay_steps = self._job.decay_steps or self._decay_steps()
        self._trainer = self._new_trainer()
        self._first_row = self._job.rows
        self._callbacks = list(plan.callbacks)
        self._listened_to = any(gathered(group, bool(plan.callbacks or plan.log_dir is not None)))
        self._history: History | None = None
        self._note = (lambda _: None) if plan.trial else Notes()
        self._holdout: Holdout | None = None
        self._scores: dict[str, Any] | None = None
        self._seconds = 0.0
        self._stop = StopRequest()
        self._called_off = False

    def _resume(self, saved: dict[str, Any]) -> None:
        job = Job.of(saved["job"])
        if differences := job.differences(self._job):
            raise ValueError(f"cannot resume: {'; '.join(differences)}")
        # Threads change no sum but that of the gradients' norm.
        clipped = self._plan.recipe.clip_norm and saved["threads"] != self._threads
        if clipped or saved["processes"] != self._processes:
            what = "thread" if saved["processes"] == self._processes else "process"
            note(
                "the %s count has changed, so the rounding will differ from an unbroken run's", what
            )
        if self._plan.verbose:
            say(f"resuming after step {job.steps:,}")
        self._job, self._untold = job, Untold(**saved.get("untold", {}))
        self._position.restore(saved.get("position", {}))
        self._tuning = Tuning.saved_in(saved)

    def _new_trainer(self) -> _core.Trainer:
        """Epochs beyond those that were chosen have the model's own rates."""
        job, plan, tuning = self._job, self._plan, self._tuning
        settings = dataclasses.asdict(plan.recipe) | {"decay_steps": job.decay_steps}
        settings |= tuning.trainer if tuning and len(job.epochs) < tuning.epochs else {}
        settings |= {"first_step": job.steps} | plan.schedule
        trainer = _core.Trainer(self._model, json.dumps(settings))
        trainer.set_rate(job.watch.rate)
        return trainer

    def _decay_steps(self) -> int:
        """By default the decay ends with the run, as it was first planned."""
        plan, recipe = self._plan, self._plan.recipe
        if recipe.decay is None or recipe.decay_steps:
            return recipe.decay_steps or 1
        steps = plan.last_step
        if steps == NO_LIMIT:
            batches = self._data.count_batches(self._schema)
            steps = plan.epoch_count * math.ceil(batches / recipe.accumulate)
        return max(steps - recipe.warmup_steps, 1)

    def run(self, holdout: Holdout | None) -> dict[str, Any]:
        job, plan = self._job, self._plan
        self._holdout = holdout
        plan.recipe.check_evaluation(holdout is not None)
        in_use = [plan.recipe.group, (self._data.division or {}).get("column")]
        for message in new_columns(self._schema, self._data, in_use):
            self._note(message)
        with contextlib.ExitStack() as stack:
            if plan.checkpoints:
                stack.enter_context(self._stop)
            if plan.log_dir is not None and (self._group is None or self._group.rank == 0):
                self._history = History(plan.log_dir, self._model.tables().steps())
                self._callbacks.insert(0, stack.enter_context(self._history))
            try:
                result = self._train()
            except (ValueError, OSError) as error:
                # With more memory, or with its evaluation data mended, the run can go on.
                mendable = isinstance(error, _core.BudgetError) or job.evaluation_due
                # The other processes of a job need not have met the error, and would not save.
                if (
                    mendable
                    and not self._group
                    and plan.checkpoints
                    and self._trainer.totals().steps
                ):
                    self._last_checkpoint()
                raise
            finally:
                self._record()
        epochs = [*job.epochs, result] if job.epoch_rows else job.epochs
        if plan.best_folder and job.watch.best:
            result = result | job.watch.best
            result |= {"best_step": result.pop("step"), "stopped_early": job.watch.stopped}
        kind = json.loads(self._model.definition())["type"] if self._tuning else ""
        return (
            result
            | self._data.skipped_counts()
            | self._data.unmatched()
            | ({"chosen": self._tuning.summary(kind)} if self._tuning else {})
            | {
                "rows": job.rows,
                "steps": job.steps,
                "seconds": self._seconds,
                "samples_per_second": (job.rows - self._first_row) / (self._seconds or 1),
                "epochs": epochs,
            }
        )

    def _goes_on(self) -> bool:
        return self._job.steps < self._plan.last_step and not (
            self._job.watch.stopped or self._called_off
        )

    def _train(self) -> dict[str, Any]:
        job, result = self._job, None
        if self._untold.epoch:
            result = self._summarise(f"epoch {len(job.epochs)}/{self._plan.epoch_count}")
        elif job.evaluation_due:
            self._evaluate()
        while len(job.epochs) < self._plan.epoch_count and self._goes_on():
            title = f"epoch {len(job.epochs) + 1}/{self._plan.epoch_count}"
            if self._tuning and len(job.epochs) == self._tuning.epochs:
                self._trainer = self._new_trainer()
            self._run_epoch(title)
            result = self._summarise(title)
        return result or self._summarise("nothing is left to train")

    def _summarise(self, title: str) -> dict[str, Any]:
        result = self._job.epoch_result() if self._job.epoch_rows else self._job.epochs[-1]
        summary = f"{title}: {result['rows']:,} rows, loss {figure(result['loss'])}"
        self._log_training()
        if scores := self._evaluate():
            result |= scores
            summary += f"; evaluation {described(scores)}"
        if self._plan.verbose:
            say(summary)
        self._tell("epoch", {"loss": result["loss"]})
        self._untold.epoch = False
        return result

    def _run_epoch(self, title: str) -> None:
        job, plan = self._job, self._plan
        bookmarks = self._position.bookmarks(job.epoch)
        order = self._data.read_order(self._schema, job.epoch, job.epoch_batches, bookmarks)
        first_row = job.epoch_rows
        most_rows = (plan.last_step - job.steps) * self._data.batch_rows * plan.recipe.accumulate
        periods: dict[Callable[[], object], int] = {
            self._log_training: plan.log_every if self._listened_to else NO_LIMIT,
            self._evaluate_midway: plan.recipe.eval_every or NO_LIMIT,
            self._checkpoint: plan.checkpoint_every or NO_LIMIT,
        }
        started, untrained = time.perf_counter(), self._model.tables().steps() == 0
        self._explain_wait(plan.verbose)
        with (
            running(self._reading.feed(self._model, order)) as feed,
            Progress(title, min(self._epoch_rows - first_row, most_rows), plan.verbose) as progress,
        ):
            while not feed.finished and self._goes_on():
                to_next = min(period - job.steps % period for period in periods.values())
                to_next = min(to_next, self._kept.steps_to_next(job.steps))
                if plan.poll:
                    to_next = min(to_next, max(job.steps, 1))
                if self._advance(feed, min(to_next, plan.last_step - job.steps)):
                    job.evaluation_due = job.steps % periods[self._evaluate_midway] == 0
                    for action, period in periods.items():
                        if job.steps % period == 0:
                            action()
                elif job.epoch_rows == first_row:
                    self._explain_wait(time.perf_counter() > started + LONG_WAIT_SECONDS)
                bookmarks.advance_to(job.epoch_batches)
                self._stop_if_asked()
                if plan.poll:
                    rows = job.epoch_rows if feed.finished else self._epoch_rows
                    self._called_off |= any(gathered(self._group, plan.poll(job, rows)))
                progress.update(job.epoch_rows - first_row, job.epoch_loss / max(job.epoch_rows, 1))
            self._seconds += time.perf_counter() - started
        self._data.after_pass(self._data.group)
        if job.epoch_rows == 0:
            raise ValueError("the training data has no rows, or fewer than one batch to keep")
        # The rest of a resumed epoch, or a few more rows for a trained model, prove nothing.
        tally, rows = self._trainer.take_labels(), job.epoch_rows - first_row
        if rows >= max(first_row, 1 if untrained else FEW_ROWS):
            for message in label_mistakes(self._schema, tally, self._group, self._data.shuffle):
                self._note(message)
        self._kept.count(self._trainer, not job.epochs, self._group)
        if feed.finished:
            self._epoch_rows = job.epoch_rows
            job.finish_epoch()
            self._untold.epoch = True
        self._position.settle(job.epoch, job.epoch_batches)

    def _explain_wait(self, wanted: bool) -> None:
        if wanted and self._data.waits_for_stream():
            window = self._job.settings["window"]
            self._note(
                f"the first step waits for up to {window:,} rows of the stream, to shuffle them; "
                "to start sooner, make it a Dataset with a shuffle_window, or with shuffle=False"
            )

    def _advance(self, feed: _core.Feed, most_steps: int) -> int:
        job, untold, before = self._job, self._untold, self._trainer.totals()
        try:
            self._trainer.run(feed, most_steps, POLL_SECONDS)
        finally:
            after = self._trainer.totals()
            job.steps += after.steps - before.steps
            job.rows += after.rows - before.rows
            job.epoch_batches += after.batches - before.batches
            job.epoch_rows += after.rows - before.rows
            loss = (after.loss - before.loss) * loss_unit(inner(self._schema).labels)
            job.epoch_loss += loss
            untold.rows += after.rows - before.rows
            untold.loss += loss
            self._kept.add_loss(job.steps, after.rows - before.rows, loss)
            untold.rate = after.rate if after.steps else untold.rate
        return after.steps - before.steps

    def _evaluate_midway(self) -> None:
        started = time.perf_counter()
        scores = self._evaluate()
        self._seconds -= time.perf_counter() - started
        if self._plan.verbose:
            say(f"step {self._job.steps:,}: evaluation {described(scores)}")

    def _evaluate(self) -> dict[str, Any]:
        """Each step is judged once, although a resumed run may score it again."""
        job, plan = self._job, self._plan
        if self._holdout is None or (
            plan.evaluates_once and len(job.epochs) < plan.epoch_count and self._goes_on()
        ):
            return {}
        fresh = job.evaluated_step != job.steps
        job.evaluation_due = fresh
        if fresh or self._scores is None:
            self._scores = self._holdout.evaluate(self._stop_if_asked)
            for name in ("rows", "skipped_rows", "damaged_files", "unmatched"):
                self._scores.pop(name, None)
        # The record comes first, since a run may resume from the model that judging saves.
        if fresh:
            self._kept.add_evaluation(job.steps, self._scores)
            self._tell("eval", self._scores)
        job.evaluated_step, job.evaluation_due = job.steps, False
        cut_short = job.epoch_rows and job.steps % (plan.recipe.eval_every or NO_LIMIT)
        if fresh and plan.recipe.watches and (plan.judges_its_end or not cut_short):
            self._judge(self._scores)
        return self._scores

    def _judge(self, scores: dict[str, Any]) -> None:
        watch, plan = self._job.watch, self._plan
        rate = watch.rate
        if watch.judge(scores, self._job.steps, plan.recipe) and plan.best_folder:
            self._before_save()
            self._model.save(plan.best_folder)
        self._trainer.set_rate(watch.rate)
        if plan.verbose and watch.stopped and watch.best:
            say(f"stopping early; the best model is that of step {watch.best['step']:,}")
        elif plan.verbose and watch.rate != rate:
            say(f"the learning rates drop to {watch.rate:g} of their first values")

    def _log_training(self) -> None:
        untold = self._untold
        if untold.rows:
            loss = untold.loss / untold.rows
            untold.rows, untold.loss = 0, 0.0
            self._tell("train", {"loss": loss, "rate": untold.rate})

    def _tell(self, event: str, values: dict[str, Any]) -> None:
        if not self._listened_to:
            return
        job = self._job
        place = {"step": job.steps, "total_step": self._model.tables().steps(), "rows": job.rows}
        record = {
            "event": event,
            "epoch": len(job.epochs) + (job.epoch_rows > 0),
            **place,
            **values,
        }
        for callback in self._callbacks:
            self._called_off |= callback(dict(record)) is True
        self._called_off = any(gathered(self._group, self._called_off))

    def _record(self) -> None:
        job = self._job
        progress = {
            "epochs": job.epoch + (job.epoch_batches > 0),
            "threads": self._threads,
            "processes": self._processes,
            "precision": self._plan.precision,
            "job": dataclasses.asdict(job),
            "untold": dataclasses.asdict(self._untold),
            "position": self._position.saved,
            "record": self._kept.saved,
        }
        progress |= {"tuning": dataclasses.asdict(self._tuning)} if self._tuning else {}
        self._model.set_progress(json.dumps(finite(progress)))

    def _before_save(self) -> None:
        self._position.settle(self._job.epoch, self._job.epoch_batches)
        self._kept.count(self._trainer, not self._job.epochs, self._group)
        self._record()
        if self._history:
            self._history.flush()

    def _checkpoint(self) -> str:
        assert self._plan.checkpoints
        self._before_save()
        return self._plan.checkpoints.save(self._model, self._job.steps)

    def _stop_if_asked(self) -> None:
        self._stop.share(self._group)
        if self._stop:
            self._last_checkpoint()
            self._stop.stop()

    def _last_checkpoint(self) -> None:
        note("stopped after step %d, with a checkpoint in %s", self._job.steps, self._checkpoint())
