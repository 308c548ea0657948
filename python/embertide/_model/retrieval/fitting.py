"""Trains until users' last events are predicted no better, and then on those too."""

import contextlib
import copy
import dataclasses
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.arguments import PathLike
from ..._base.face import inner
from ..._base.markup import figure
from ..._base.messages import note
from ..._base.progress import Progress, say
from ..._base.results import Result
from ..._data.events.description import Shape
from ..._data.events.events import Unsorted
from ..._data.events.log import Log
from ..._data.events.windows import Windows, read_catalogue, training_data
from ..._data.reading.dataset import Dataset
from ..._dist.group import by_leader
from ..checkpoints import is_saved, remove_saved
from ..fit.plan import AUTO, Epochs, Plan
from ..fit.training import Holdout, Training
from ..live import LiveModel
from .quality import K, last_cases, later_cases, measure
from .retriever import Retriever
from .towers import Towers, attach_sides, saved_sides

MOST_EPOCHS = 500
PATIENT_STEPS = 1500
LAST_STEPS = 750
FEW_USERS = 20  # whose held-out events could not tell one epoch from another
BLIND_STEPS = 3000
_FIRST_STAGE = "the first stage's result"


class _LastEvents:
    """Judges the model as it is, by the events that are held out."""

    def __init__(self, live: LiveModel, log: Log, verbose: bool) -> None:
        self._live, self._log, self._verbose = live, log, verbose
        self._counts, self.users = log.counts.copy(), 0
        for cases in last_cases(log):
            np.subtract.at(self._counts, cases.answers.items, 1)
            self.users += len(cases.answers.items)

    def evaluate(self, between_batches: Callable[[], None]) -> dict[str, Any]:
        retriever = Retriever(Towers(self._live.core, self._live.schema), self._counts)
        progress = Progress("evaluating", self.users, self._verbose)
        return measure(retriever, last_cases(self._log), K, progress, between_batches)


class EventsFit:
    """Both stages are ordinary runs, and a checkpoint of either resumes."""

    def __init__(
        self, live: LiveModel, given: object, plan: Plan, room: dict[str, Any] | None = None
    ) -> None:
        live.settle_precision(plan)
        self._live, self._plan, self._shape = live, plan, Shape.of(live.schema)
        self._room = live.room_to_sort() | (room or {}) | {"verbose": plan.verbose}
        if plan.recipe.group or plan.recipe.monitor not in (None, "recall", "ndcg"):
            raise ValueError("a model that recommends takes no group, and monitors recall or ndcg")
        events = Unsorted.of(given, live.schema)
        kept = [table for tables in saved_sides(live.core).values() for table in tables]
        if kept and not events.tables:
            events = dataclasses.replace(events, tables=list(map(copy.copy, kept)), known=None)
        self._events, self._log = events, events.log(live.schema, **self._room)
        self._unmatched = events.unmatched(self._log)
        (loss,) = (x for x in live.definition()["layers"] if x["type"] == "batch_softmax")
        self._catalogue = read_catalogue(self._shape, self._log, events.sides, loss["negatives"])

    def run(
        self,
        epochs: Epochs | None,
        later: object,
        checkpoint_dir: PathLike | None,
        save: Callable[[], None] = lambda: None,
    ) -> dict[str, Any]:
        """With `epochs` nothing is held out. `later` events are only reported on, after `save`."""
        epochs = None if epochs == AUTO else epochs
        live, plan, log = self._live, self._plan, self._log
        if later is not None:
            later = Unsorted.of(later, live.schema).log(live.schema, **self._room)
        data, steps = self._data(holds_out=False)
        if epochs is None and (judge := _LastEvents(live, log, plan.verbose)).users < FEW_USERS:
            epochs = min(math.ceil(BLIND_STEPS / steps), 50)
            note(
                f"only {judge.users} users end with a new item after two others, which is too few "
                f"to stop early by, so the run takes {epochs} epochs"
            )
        if epochs is not None:
            for name in plan.recipe.needs_evaluation():
                raise ValueError(f"{name} is for stopping early, which a count of epochs turns off")
            result = self._stage(data, None, dataclasses.replace(plan, epochs=epochs))
            save()
        else:
            with contextlib.ExitStack() as stack:
                best = live.best_folder(checkpoint_dir, stack)
                result, finished = self._both_stages(data, steps, judge, best)
                save()
                if finished and checkpoint_dir is not None:
                    by_leader(live.group, lambda: remove_saved(best) if is_saved(best) else None)
        if isinstance(later, Log):
            retriever = Retriever(Towers(live.core, live.schema))
            progress = Progress("evaluating", len(later.users.keys), plan.verbose)
            result |= measure(retriever, later_cases(log, log, later), K, progress)
        result |= {"items": len(log.counts), "events": int(log.counts.sum())}
        result |= {"unmatched": self._unmatched} if self._unmatched else {}
        return Result(result | (self._events.skipped.counts() if self._events.skipped else {}))

    def _data(self, holds_out: bool) -> tuple[Dataset, int]:
        """And its steps in an epoch."""
        windows = Windows(self._shape, self._log, self._events.sides, holds_out)
        if windows.rows == 0:
            raise ValueError("no user has two events, so there is no next item to learn from")
        order = {"batch_size": None, "seed": self._live.store.seed} | self._events.order
        data = training_data(windows, self._catalogue, **order)
        inner(data).frugal = self._live.link.memory is not None
        return data, math.ceil(windows.rows / (data.batch_size * self._plan.recipe.accumulate))

    def _stage(self, data: Dataset, judge: Holdout | None, plan: Plan) -> dict[str, Any]:
        live = self._live
        training = Training(live.core, live.schema, data, plan, live.group)
        self._log.attach_to(live.core)
        attach_sides(live.core, self._events.sides)
        return dict(live.run(training, judge))

    def _both_stages(
        self, data: Dataset, steps: int, judge: _LastEvents, best: str
    ) -> tuple[dict[str, Any], bool]:
        """And whether both have ended."""
        plan = self._plan
        saved = json.loads(self._live.core.progress()).get("job", {}) if plan.resume else {}
        first = earlier = saved.get("settings", {}).get(_FIRST_STAGE)
        if first is None:
            first = self._search(judge, best)
            ended = first.get("stopped_early") or len(first["epochs"]) == MOST_EPOCHS
            if not ended or first["steps"] >= plan.last_step:
                return first, False
            self._go_back(best, first)
        epochs = min(math.ceil(LAST_STEPS / steps), math.ceil(len(first["epochs"]) / 4), 10)
        if plan.verbose:
            say("now on every event, while the rates fall to 0")
        last = dataclasses.replace(
            plan,
            epochs=epochs,
            max_steps=plan.max_steps and max(plan.max_steps - first["steps"], 1),
            resume=earlier is not None,
            recipe=dataclasses.replace(
                plan.recipe.without_evaluation(),
                decay="polynomial",
                decay_steps=epochs * steps,
                warmup_steps=0,
            ),
            settings=plan.settings | {_FIRST_STAGE: first},
        )
        result = self._stage(data, None, last)
        totals = {n: first[n] + result[n] for n in ("rows", "steps", "seconds", "epochs")}
        return first | result | totals, result["steps"] == epochs * steps

    def _search(self, judge: _LastEvents, best: str) -> dict[str, Any]:
        plan, recipe = self._plan, self._plan.recipe
        data, steps = self._data(holds_out=True)
        patience = min(max(math.ceil(PATIENT_STEPS / (recipe.eval_every or steps)), 2), 30)
        recipe = dataclasses.replace(
            recipe, patience=recipe.patience or patience, monitor=recipe.monitor or "ndcg"
        )
        if plan.verbose:
            say(f"holding out the last event of {judge.users:,} users, to stop early by")
        plan = dataclasses.replace(plan, epochs=MOST_EPOCHS, recipe=recipe, best_folder=best)
        plan.judges_its_end = False
        result = self._stage(data, judge, plan)
        held = ("users", "recall", "ndcg", "coverage", "popularity")
        return result | {"holdout": {name: result[name] for name in held}}

    def _go_back(self, best: str, result: dict[str, Any]) -> None:
        if not by_leader(self._live.group, lambda: is_saved(best)):
            note("without a checkpoint_dir the best model was not kept, so the last one goes on")
        elif result["best_step"] != result["steps"]:
            self._live.restore(best)
        if self._plan.verbose:
            own, popular = (
                f"{figure(each['recall'])} and {figure(each['ndcg'])}"
                for each in (result, result["popularity"])
            )
            say(f"held out, recall@{K} and NDCG@{K} are {own}; those of popular items {popular}")
