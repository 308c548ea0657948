"""How a run on small data trains, once its epochs are chosen."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ..._base.versions import check_version
from ..._tables.optimizers import Adam, RowWiseAdam
from ..._tables.settings import as_json
from .recipe import Recipe

VERSION = 1
LEAST_EPOCHS = 2
LEAST_STEPS = 32  # of a run, and in the stretch that a row's decay is stated for


class Pace(NamedTuple):
    """A row moves by about `table_rate / eps` times its gradient, up to about `table_rate`.

    So a rare id starts small, where plain Adam gives every id steps of one size.
    """

    table_rate: float
    summed_eps: float  # Adam's eps times the rows in a step, whose mean the gradient is
    network_rate: float  # times the model's own


# By level. Data that gains from more epochs has less noise, and gains from longer steps too.
PACES = (Pace(0.02, 1.5, 3), Pace(0.03, 0.5, 5), Pace(0.05, 0.125, 10))
# An ensemble is for noisy data, so its first level moves rare ids far less, in the second's epochs.
ENSEMBLE = "ensemble"
ENSEMBLE_PACES = (Pace(0.02, 15, 3), *PACES)


class Choice(NamedTuple):
    level: int  # each has twice the epochs of the one before
    fading: float  # at the first rates, an epoch shrinks each row by exp(-fading)

    def epochs(self, kind: str, epoch_steps: int) -> int:
        least = max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / epoch_steps))
        return least << (max(self.level, 1) if kind == ENSEMBLE else self.level)


@dataclass(frozen=True)
class Tuning:
    """It is saved beside the `Job`, whole, so that better rules change no resumed run.

    It belongs to the run. The model keeps its own optimizers, for whatever trains it next.
    """

    epochs: int
    fading: float
    trainer: dict[str, Any]  # settings for the engine's
    trials: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    version: int = VERSION

    @classmethod
    def saved_in(cls, progress: dict[str, Any]) -> Self | None:
        if (saved := progress.get("tuning")) is None:
            return None
        check_version("the run's choice of epochs", saved["version"], VERSION)
        return cls(**saved)

    def summary(self, kind: str) -> dict[str, Any]:
        return {"model": kind, "epochs": self.epochs, "decay": self.fading, "trials": self.trials}


def tuning_for(
    definition: dict[str, Any],
    recipe: Recipe,
    choice: Choice,
    epochs: int,
    epoch_steps: int,
    step_rows: int,
) -> Tuning:
    """The rates fall to 0. A schedule or an optimizer that the user set is left as it is."""
    paces = ENSEMBLE_PACES if definition["type"] == ENSEMBLE else PACES
    pace = paces[min(choice.level, len(paces) - 1)]
    changes = {
        "lr": pace.table_rate,
        "betas": [0.0, 0.999],
        "eps": pace.summed_eps / step_rows,
        "eps_after_correction": True,
        "row_decay": -math.expm1(-choice.fading / max(epoch_steps, LEAST_STEPS)) / pace.table_rate,
    }
    stand_ins = {
        table["name"]: table["optimizer"] | changes
        for table in definition["tables"]
        if _is_default(table["optimizer"]) and table["name"] not in definition["frozen"]
    }
    trainer: dict[str, Any] = {"stand_ins": stand_ins}
    if _is_default(definition["optimizer"]):
        trainer["network_rate"] = pace.network_rate
    if recipe.decay is None:
        steps = max(epochs * epoch_steps - recipe.warmup_steps, 1)
        trainer |= {"decay": "polynomial", "decay_steps": steps}
    return Tuning(epochs, choice.fading if stand_ins else 0.0, trainer)


def _is_default(optimizer: dict[str, Any]) -> bool:
    settings = optimizer | {"betas": tuple(optimizer.get("betas", ()))}
    return settings in (as_json(Adam()), as_json(RowWiseAdam()))
