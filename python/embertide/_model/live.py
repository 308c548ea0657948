"""What is behind a `Model`: the engine's model, with the store and the schema that go with it."""

import contextlib
import dataclasses
import json
import os
from typing import Any, Self

from .. import _core
from .._base.arguments import PathLike, absolute, scratch_parent
from .._base.face import around, inner
from .._base.messages import note
from .._base.progress import say
from .._base.scratch import scratch
from .._base.signals import unwinding_on_signals
from .._base.sizes import Size, size_in_bytes
from .._data.carried import Carried
from .._data.reading.dataset import DEFAULT_BATCH_SIZE, Dataset, for_one_call
from .._data.reading.request import as_data
from .._data.schema.schema import Schema
from .._dist.group import by_leader, gathered
from .._tables.device import Device
from .._tables.link import Link
from .._tables.store import Store
from .fit.plan import AUTO, Plan, Rival
from .fit.search import Search, one_epoch_reason
from .fit.training import Holdout, Training
from .fit.tuning import Tuning
from .scoring import Scoring


class LiveModel:
    def __init__(self, core: _core.Model, link: Link, schema: Schema | None = None) -> None:
        self.core, self.link, self.group = core, link, link.group
        link.device.set_products(core)
        self.store = around(Store, link)
        self.schema = schema or Schema(self.definition()["schema"])

    @classmethod
    def loaded(
        cls,
        folder: str,
        memory: Size | None,
        path: PathLike | None,
        device: Device,
        threads: int | None = None,
    ) -> Self:
        link = Link(memory, path, device)
        core = _core.Model.load(folder, link.options(threads))
        link.core = core.tables()
        return cls(core, link)

    def definition(self) -> Any:
        return json.loads(self.core.definition())

    def save(self, folder: PathLike) -> None:
        with unwinding_on_signals():
            self.core.save(absolute(folder))

    def best_folder(self, checkpoint_dir: PathLike | None, stack: contextlib.ExitStack) -> str:
        """Beside the spilled rows where possible, so that a save can link them."""
        if checkpoint_dir is not None:
            return absolute(os.path.join(checkpoint_dir, "checkpoints", "best"))

        def make() -> str:
            parent = scratch_parent(self.link.path)
            return stack.enter_context(scratch("embertide-best-", parent))

        return by_leader(self.group, make)

    def restore(self, folder: str) -> None:
        """The present tables go first, since both would not fit one budget."""
        link = self.link
        options = link.options(link.core.threads)
        del self.core, link.core
        self.core = _core.Model.load(folder, options)
        link.core = self.core.tables()
        link.device.set_products(self.core)
        gathered(self.group, None)  # since the first process may now remove the folder

    def keys(self) -> int:
        return sum(gathered(self.group, sum(len(self.store[name]) for name in self.store)))

    def settle_precision(self, plan: Plan) -> None:
        """A run that resumes goes on in its own. The plan gets the one to save."""
        link, saved = self.link, json.loads(self.core.progress()) if plan.resume else {}
        device = link.device.resuming(saved.get("precision", link.device.precision))
        if device is not link.device:
            link.device = device
            if device.kind == "cpu":
                device.set_products(self.core)
            else:  # which takes its precision when it is opened
                with contextlib.ExitStack() as stack:
                    self.save(folder := self.best_folder(None, stack))
                    self.restore(folder)
        plan.precision = str(device.precision)

    def fit(self, data: object, eval: object, plan: Plan) -> dict[str, Any]:
        self.settle_precision(plan)
        dataset = self.dataset(data)
        if self.link.memory is not None and not inner(dataset).sort_bytes:
            inner(dataset).sort_bytes = size_in_bytes(self.link.memory)
        held = None if eval is None else self.dataset(eval)
        if plan.epochs == AUTO:
            kind = self.definition()["type"]
            plan = dataclasses.replace(plan, tuning=self._tuning(dataset, held, plan))
            if plan.rival and self.definition()["type"] != kind:
                plan.settings = plan.rival.settings
            plan.evaluates_once = held is not None and not inner(held).is_repeatable()
        training = Training(self.core, self.schema, dataset, plan, self.group)
        holdout = None
        if held is not None:
            if (plan.epoch_count > 1 and not plan.evaluates_once) or plan.recipe.eval_every:
                inner(held).check_repeatable()
            holdout = self.scoring(
                held, labelled=True, verbose=plan.verbose, group=plan.recipe.group
            )
        return self.run(training, holdout)

    def run(self, training: Training, holdout: Holdout | None) -> dict[str, Any]:
        """Its result, and how the store fared."""
        before = self.store.stats()
        result = training.run(holdout)
        after = self.store.stats()
        own = {name: after[name] - before[name] for name in after.keys() - {"device"}}
        every = gathered(self.group, own)
        spent = {name: sum(each[name] for each in every) for name in own}
        found = spent["memory_hits"] + spent["disk_hits"]
        keys, tables = self.keys(), self.definition()["tables"]
        if keys == 0 and (least := min((each["min_count"] for each in tables), default=1)) > 1:
            note("no id came min_count=%d times, so the tables have learned nothing", least)
        return result | {
            "keys": keys,
            "hit_rate": spent["memory_hits"] / found if found else 1.0,
            "fetched_ahead_rate": spent["fetched_ahead"] / (spent["disk_hits"] or 1),
            "disk_wait_seconds": spent["disk_wait_seconds"] / len(every),
        }

    def _tuning(self, dataset: Dataset, held: Dataset | None, plan: Plan) -> Tuning | None:
        """A resumed run has its own. Each trial starts from the model as it is, and is undone."""
        if plan.resume and "job" in (saved := json.loads(self.core.progress())):
            return Tuning.saved_in(saved)
        inner(dataset).refresh()
        if reason := one_epoch_reason(dataset):
            if plan.verbose:
                say(f"one epoch, since {reason}")
            return None
        # What would stop the run should stop it now.
        inner(dataset).check_shared(self.schema)
        plan.recipe.check_evaluation(held is not None)
        data = inner(dataset).for_model(Carried.of(self.core), self.schema, learned=True)
        # Columns that the model supplies are attached to it only when it trains.
        if held is not None and not (data.source.additions or inner(self.schema).history):
            inner(held).open(self.schema, _core.Targets.labels, group=plan.recipe.group)
        with contextlib.ExitStack() as stack:
            return Search(_Tried(self, stack), self.schema, data, plan).run()

    def room_to_sort(self) -> dict[str, Any]:
        """Events are sorted beside the tables, in a quarter as much memory."""
        memory = self.link.memory and size_in_bytes(self.link.memory) // 4
        return {"memory": memory, "threads": self.link.core.threads, "folder": self.link.path}

    def dataset(self, data: object) -> Dataset:
        if not isinstance(data, Dataset):
            batch_size = trained_batch_size(json.loads(self.core.progress()))
            given = as_data(data, self.schema)
            data = for_one_call(Dataset(given, batch_size=batch_size, seed=self.store.seed))
        if inner(data).group not in (None, self.group):
            raise ValueError("this model was made outside the job; use it within embertide.alone()")
        return data

    def scoring(self, data: object, **options: Any) -> Scoring:
        return Scoring(self.core, self.schema, self.dataset(data), self.group, **options)

    def _ship(self, folder: str) -> tuple[Any, ...]:
        self.save(folder)
        return self.loaded, (folder, self.link.memory, self.link.path, self.link.device)


class _Tried:
    """A model in trials. It is loaded again after each, so no second one takes memory."""

    def __init__(self, live: LiveModel, stack: contextlib.ExitStack) -> None:
        self._live, self._stack, self.definition = live, stack, live.definition
        self._first = self._start = live.best_folder(None, stack)
        live.save(self._first)

    def trial(self, kept: Dataset, held: Dataset, plan: Plan) -> dict[str, Any]:
        live = self._live
        Training(live.core, live.schema, kept, plan, live.group).run(None)
        scores = live.scoring(held, labelled=True, verbose=False, quiet=True).evaluate()
        live.restore(self._start)
        return scores

    def become(self, rival: Rival | None) -> None:
        self._start = self._live.best_folder(None, self._stack) if rival else self._first
        if rival:
            rival.save(self._start)
        self._live.restore(self._start)


def trained_batch_size(progress: dict[str, Any]) -> int:
    return int(progress["job"]["settings"]["batch_size"]) if progress else DEFAULT_BATCH_SIZE
