"""The job that `--follow` asks for."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ... import _core
from ..._base.face import inner
from ..._base.messages import Notes, note, printable
from ..._base.options import Values, flag
from ..._base.progress import say
from ..._data.carried import Carried, attach
from ..._data.formats.files import File
from ..._data.formats.source import Parts, patterns_of
from ..._data.joins import joins_of
from ..._data.reading.background import POLL_SECONDS
from ..._data.reading.data import Data
from ..._data.reading.dataset import Dataset
from ..._model.checkpoints import is_saved, model_folder
from ..._model.fit.history import History
from ..._model.fit.job import Job
from ..._model.fit.mistakes import new_columns
from ..._model.fit.plan import Plan, new_job
from ..._model.fit.stop import StopRequest
from ..._model.model import Model, read_saved_model
from .arrivals import Arrivals, has_changed
from .files import TARGETS, count_rows, rows_of, usable
from .learner import Learner
from .ledger import Ledger, Taken, fingerprint
from .publisher import Publisher

_EVALUATING = ("eval", "holdout", "holdout_from")


_OpenJob: TypeAlias = Callable[[Values, Plan, bool], tuple[Model, Dataset, object]]
_Datasets: TypeAlias = Callable[[Values], tuple[Dataset, object]]


class _Later(Exception):
    """The file must wait: it has changed, or the job is to stop."""


def _check_options(values: Values, plan: Plan) -> None:
    if names := [x for x in _EVALUATING if x in values] + plan.recipe.needs_evaluation():
        raise ValueError(
            f"{flag(names[0])} does not go with --follow, which scores each batch before "
            "it trains on it"
        )
    if values.get("epochs", 1) != 1 or values.get("streams", 1) != 1:
        raise ValueError(
            "--follow reads one file at a time, once; leave out --epochs and --streams"
        )
    if plan.recipe.decay and not (plan.recipe.decay_steps or plan.max_steps):
        raise ValueError("--follow has no last step, so --decay needs --decay-steps")


def follow(
    values: Values, plan: Plan, publisher: Publisher | None, open_job: _OpenJob, datasets: _Datasets
) -> dict[str, Any]:
    """It ends at `max_steps` or on a signal, with the model saved and published."""
    _check_options(values, plan)
    with contextlib.ExitStack() as stack:
        job = _Following(values, plan, stack.enter_context(StopRequest()))
        return job.run(*job.first_model(open_job, datasets), publisher, stack)


class _Following:
    def __init__(self, values: Values, plan: Plan, stop: StopRequest) -> None:
        self._values, self._plan, self._stop = values, plan, stop
        self._out = os.fspath(values["out"])
        own = [values[x] for x in ("out", "publish", "log_dir") if x in values]
        self._arrivals = Arrivals(patterns_of(values["data"]), own)
        self._note = Notes()
        self._failed_last = False
        self._progress = self._earlier_progress()
        self._ledger = Ledger(self._progress)

    def _earlier_progress(self) -> dict[str, Any]:
        """It also settles whether the job resumes, which it does unasked."""
        out, init_from, plan = self._out, self._values.get("init_from"), self._plan
        own = read_saved_model(os.path.abspath(out))["progress"] if is_saved(out) else None
        in_place = init_from is not None and os.path.realpath(init_from) == os.path.realpath(out)
        if plan.resume and own is not None and "follow" not in own and init_from is None:
            raise ValueError(f"{out} was not trained with --follow; go on from it with --init-from")
        plan.resume = own is not None and "follow" in own and not in_place
        if not plan.resume:
            own = read_saved_model(model_folder(init_from))["progress"] if init_from else {}
        return dict(own or {})

    def _stopping(self) -> bool:
        self._stop.share(None)
        return bool(self._stop)

    def first_model(self, open_job: _OpenJob, datasets: _Datasets) -> tuple[Model, Dataset]:
        def opened(files: Parts) -> Dataset:
            data, _ = datasets({**values, "data": files})
            if plan.resume or "init_from" in values:
                inner(data).source.splits(inner(data).choices.expected)
            else:
                inner(data).open(data.schema, TARGETS)
            return data

        values, plan = self._values, self._plan
        for files in self._first_files():
            try:
                return open_job({**values, "data": Parts(files)}, plan, plan.verbose)[:2]
            except (OSError, ValueError):
                if (fewer := usable(files, opened, self._note)) == files:
                    raise
            if fewer:
                return open_job({**values, "data": Parts(fewer)}, plan, plan.verbose)[:2]
        return self._stop.stop()

    def _first_files(self) -> Iterator[list[File]]:
        """Those that may show the columns, whenever they change."""
        tried: list[object] | None = None
        while not self._stopping():
            if (files := self._arrivals.listed()) is not None:
                pending = self._ledger.pending(files)
                doubtful = {printable(file.path) for file in pending} | self._ledger.faults().keys()
                shown = [file for file in files if printable(file.path) not in doubtful][-1:]
                # A revision looks for its new columns in the new files.
                if pending and not (shown and self._plan.resume):
                    shown = list(filter(self._arrivals.is_whole, pending))
                if tried is None and not files:
                    self._say("waiting for the first file")
                if tried != (tried := [file.state for file in shown]) and shown:
                    yield shown
            time.sleep(POLL_SECONDS)

    def run(
        self, model: Model, data: Dataset, publisher: Publisher | None, stack: contextlib.ExitStack
    ) -> dict[str, Any]:
        plan = self._plan
        live, self._like = inner(model), inner(data)
        live.settle_precision(plan)
        job = new_job(live.schema, data, plan, self._progress.get("epochs", 0))
        job.files = []
        joined = self._like.for_model(Carried.of(live.core), live.schema, learned=True)
        attach(live.core, inner(live.schema), joins_of(joined.source), None)
        if plan.resume:
            job = Job.of(self._progress["job"])
            self._ledger.tell_unfinished()
            self._say(f"resuming after step {job.steps:,}")
        planned = plan.recipe.decay_steps or max(
            (plan.max_steps or 1) - plan.recipe.warmup_steps, 1
        )
        job.decay_steps = job.decay_steps or planned
        self._learner = learner = Learner(live, job, self._ledger, plan, self._out)
        if plan.log_dir is not None:
            learner.history = stack.enter_context(History(plan.log_dir, live.store.steps))
        if publisher:
            learner.publish_to(publisher, self._values["publish_every"])
        try:
            self._take_files()
        except (_core.BudgetError, OSError):
            with contextlib.suppress(OSError, ValueError):
                learner.finish()
            raise
        learner.finish()
        if self._stop:
            note("stopped after step %d, with the model in %s", job.steps, self._out)
            self._stop.stop()
        return learner.result()

    def _say(self, text: str) -> None:
        if self._plan.verbose:
            say(text)

    def _take_files(self) -> None:
        learner = self._learner
        while learner.goes_on and not self._stopping():
            if (files := self._arrivals.listed()) is not None:
                for file in filter(self._arrivals.is_whole, self._ledger.pending(files)):
                    with contextlib.suppress(_Later):
                        self._take(file)
                    if self._stopping() or not learner.goes_on:
                        return
                    learner.attend(idle=False)
                learner.attend(idle=True)
            time.sleep(POLL_SECONDS / 2)

    def _take(self, file: File) -> None:
        try:
            record = self._ledger.record_of(file)
            data = self._new_rows(file, record)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                self._arrivals.put_off(file, error)
            return
        self._learner.unsaved = True
        if data is not None and not self._train(file, data, record):
            return
        record.order, record.first_row = None, 0
        # One that has grown since it was begun has more to give.
        if record.size == file.size or record.fault or record.rows is None:
            record.state = [file.size, file.written]
        if record.size == file.size:
            record.written = file.written

    def _new_rows(self, file: File, record: Taken) -> Data | None:
        """Checks them, and enters them in the record."""
        like, model = self._like, self._learner.model
        if record.order is None and record.size == file.size:
            return None
        if record.rows is None:
            note("%s has grown since an earlier job took it, and is left", printable(file.name))
            return None
        try:
            checked = self._check(file, record, record.rows) if record.order is None else None
            if record.order is None:
                return None
            data = rows_of(file, record.first_row, record.rows, like, model)
            if checked:  # so that bad rows are told once, and events sorted once
                data.skipped, data.events = checked.skipped, checked.events
            data.open(model.schema, TARGETS)
        except ValueError as error:
            if has_changed(file):
                raise _Later from None
            record.fault = printable(error)
            note("set aside %s, until it changes: %s", printable(file.name), record.fault)
            return None
        return data

    def _check(self, file: File, record: Taken, first: int) -> Data:
        model, job = self._learner.model, self._learner.job
        data = rows_of(file, first, None, self._like, model)
        rows = count_rows(data, model.schema, model.link.core.threads, self._poll)
        digest = fingerprint(file, file.size)
        if has_changed(file):
            raise _Later
        data.after_pass(None)
        for message in new_columns(model.schema, data, []):
            self._note(message)
        record.size, record.digest, record.written = file.size, digest, file.written
        record.first_row, record.rows, record.fault = first, first + rows, ""
        if rows:
            place = {"epoch": job.first_epoch, "first_batch": 0, "thin_negatives": True}
            record.order = data.order(model.schema) | place
            job.first_epoch += 1
        return data

    def _poll(self) -> None:
        if self._stopping():
            raise _Later

    def _train(self, file: File, data: Data, record: Taken) -> bool:
        """Returns whether the job has done with these rows."""
        learner = self._learner
        try:
            finished = learner.train(file.name, data, record, self._stopping)
        except ValueError as error:
            learner.check_finite()
            # Two files in a row are no accident.
            if isinstance(error, _core.BudgetError) or self._failed_last:
                raise
            self._failed_last, record.fault = True, printable(error)
            note("set aside the rest of %s: %s", printable(file.name), record.fault)
            return True
        self._failed_last = False
        return finished
