"""Chooses a run's epochs and model, by trials on rows held out of its training data."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from ..._base.face import around, inner
from ..._base.progress import say
from ..._data.reading.data import Data
from ..._data.reading.dataset import Dataset
from ..._data.schema.schema import Schema
from ..scoring import described
from .plan import Plan, Rival
from .tuning import Choice, Tuning, tuning_for

HELD_OUT = 0.2
LEAST_ROWS = 100
FIRST_FADING = 1.5
FADING_FACTOR = 2.5
MOST_LEVEL = 4
MOST_CELLS = 250_000_000  # that all trials together train on
LEAST_GAIN = 0.003  # as a share of the error; less may be chance
RIVAL_ROWS = 8000  # in a trial; with fewer, the hold-out is too small to tell two models apart
RIVAL_CHOICES = (Choice(0, FIRST_FADING), Choice(1, 0.6))

Scores: TypeAlias = dict[str, Any]


class Tried(Protocol):
    """The model that is tried."""

    def definition(self) -> dict[str, Any]: ...

    def trial(self, kept: Dataset, held: Dataset, plan: Plan, /) -> Scores:
        """Trains on the first, scores the second, and undoes the training."""

    def become(self, rival: Rival | None, /) -> None:
        """Without one, it is the first model again."""


def one_epoch_reason(dataset: Dataset) -> str:
    """Empty for small data. It reads no rows."""
    if (rows := inner(dataset).rows_if_small()) is None:
        return "the data is large"
    if rows == 0:
        return "the data's size is not known"
    return "there are too few rows to hold some out" if rows < LEAST_ROWS else ""


def best_choice(error_of: Callable[[Choice], float]) -> Choice:
    """Doubles the epochs while that helps, with more decay where they overfit.

    `error_of` remembers its answers, and gives infinity for a choice that it cannot try.
    """
    best = Choice(0, FIRST_FADING)

    def improves(levels: int, factor: float) -> bool:
        nonlocal best
        other = Choice(best.level + levels, round(best.fading * factor, 6))
        if better := error_of(best) * (1 - LEAST_GAIN) > error_of(other):
            best = other
        return better

    while best.level < MOST_LEVEL and (improves(1, 1) or improves(1, FADING_FACTOR)):
        pass
    if not improves(0, FADING_FACTOR) and best.fading == FIRST_FADING:
        improves(0, 1 / FADING_FACTOR)
    return best


def error_in(scores: Scores, schema: Schema) -> float:
    """The labels' geometric mean. A binary one's heeds its ranking and its probabilities alike."""
    logs = weights = 0.0
    for label in inner(schema).labels:
        own = scores["labels"][label["name"]] if "labels" in scores else scores
        error = own["logloss"] if "logloss" in own else own["rmse"] ** 2
        if not math.isnan(own.get("auc", math.nan)):
            # Once the ranking is perfect, the loss still counts.
            error = math.sqrt(error * (1.001 - own["auc"]))
        logs += label["loss_weight"] * math.log(error + 1e-300)
        weights += label["loss_weight"]
    return math.exp(logs / (weights or 1))


@dataclass
class Search:
    """All that it does follows from the data, the seed and the model, so it can be repeated."""

    subject: Tried
    schema: Schema
    data: Data
    plan: Plan

    def __post_init__(self) -> None:
        self._kept, self._held = self.data.trial_halves(HELD_OUT)
        self._trials: dict[str, tuple[float, dict[str, Any]]] = {}
        self._cells = 0

    def run(self) -> Tuning | None:
        """None if a side of the hold-out has no batch. The subject ends as the chosen model."""
        self._batches = self._kept.count_batches(self.schema)
        if not self._batches or not self._held.count_batches(self.schema):
            return None
        self._say(f"choosing the epochs on {HELD_OUT:.0%} of the training rows, held out")
        choice = best_choice(self._error)
        # Data that gains from many epochs has too little noise for the rival.
        suits = choice.level <= 1 and self._batches * self.data.batch_size >= RIVAL_ROWS
        if self.plan.rival and suits:
            choice = self._against_rival(self.plan.rival, choice)
        tuning = self._tuning(choice, self.data.count_batches(self.schema))
        self._say(f"chose {self._named(tuning)}; training on all of the rows")
        return dataclasses.replace(tuning, trials=[record for _, record in self._trials.values()])

    def _against_rival(self, rival: Rival, own: Choice) -> Choice:
        to_beat = self._error(own)
        self.subject.become(rival)
        if self._error(other := min(RIVAL_CHOICES, key=self._error)) < to_beat:
            return other
        self.subject.become(None)
        return own

    def _tuning(self, choice: Choice, batches: int) -> Tuning:
        """The final run has a trial's epochs, though they are longer."""
        recipe, definition = self.plan.recipe, self.subject.definition()
        epochs = choice.epochs(definition["type"], math.ceil(self._batches / recipe.accumulate))
        step_rows = self.data.batch_size * recipe.accumulate
        steps = math.ceil(batches / recipe.accumulate)
        return tuning_for(definition, recipe, choice, epochs, steps, step_rows)

    def _error(self, choice: Choice) -> float:
        tuning, kind = self._tuning(choice, self._batches), self.subject.definition()["type"]
        # Where no table takes the decay, two choices are one.
        if (key := repr([kind, tuning])) in self._trials:
            return self._trials[key][0]
        rows = tuning.epochs * self._batches * self.data.batch_size
        if self._cells + (cells := rows * inner(self.schema).row_cells()) > MOST_CELLS:
            return math.inf
        self._cells += cells
        recipe = self.plan.recipe.without_evaluation()
        plan = Plan(tuning.epochs, self.plan.max_steps, recipe=recipe, tuning=tuning, trial=True)
        scores = self.subject.trial(around(Dataset, self._kept), around(Dataset, self._held), plan)
        self._say(f"  {self._named(tuning)}: {described(scores)}")
        record = {"model": kind, "epochs": tuning.epochs, "decay": tuning.fading} | scores
        self._trials[key] = error_in(scores, self.schema), record
        return self._trials[key][0]

    def _named(self, tuning: Tuning) -> str:
        decay = f" with a decay of {tuning.fading:g}" if tuning.fading else ""
        return f"{tuning.epochs} epochs of {self.subject.definition()['type']}{decay}"

    def _say(self, text: str) -> None:
        if self.plan.verbose:
            say(text)
