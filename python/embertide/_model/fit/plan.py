"""What a run is asked to do, and the job that it starts as."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Final, Literal, NamedTuple, TypeAlias

from ..._base.arguments import PathLike
from ..._base.face import inner
from ..._base.options import Path, Switch, Whole, check_fields
from ..._data.reading.dataset import Dataset
from ..._data.reading.reader import Reading
from ..._data.schema.schema import Schema
from ..checkpoints import CheckpointFolder
from .job import Job
from .recipe import Recipe
from .tuning import Tuning

NO_LIMIT = 2**63 - 1
AUTO: Final = "auto"

Epochs: TypeAlias = int | Literal["auto"]
Callback: TypeAlias = Callable[[dict[str, Any]], bool | None]


class _Epochs(Whole):
    def parse(self, text: str) -> Any:
        return AUTO if text == AUTO else super().parse(text)

    def check(self, name: str, value: Any) -> Any:
        return AUTO if isinstance(value, str) and value == AUTO else super().check(name, value)


class Rival(NamedTuple):
    """Another new model, which takes the run over if it does better in trials."""

    save: Callable[[str], None]  # makes it, in that folder
    settings: dict[str, Any]  # the plan's, if it wins


@dataclasses.dataclass
class Plan:
    epochs: Annotated[
        Epochs,
        _Epochs(
            "passes over the data; by default auto: chosen by trials on small data, else 1",
            section="training",
        ),
    ] = 1
    max_steps: Annotated[int | None, Whole("stop after this many steps")] = None
    log_dir: Annotated[
        PathLike | None,
        Path("where to write history.jsonl and TensorBoard's events", "DIR", section="evaluation"),
    ] = None
    log_every: Annotated[int, Whole("steps between entries of the log", "STEPS")] = 100
    checkpoint_every: Annotated[
        int | None, Whole("save under DIR/checkpoints", "STEPS", section="checkpoints")
    ] = None
    resume: Annotated[bool, Switch("go on from the last checkpoint, if there is one")] = False
    recipe: Recipe = dataclasses.field(default_factory=Recipe)
    checkpoints: CheckpointFolder | None = None
    best_folder: str | None = None  # where early stopping keeps the best model
    judges_its_end: bool = True  # even within an epoch, which an unbroken run would not
    callbacks: Sequence[Callback] = ()
    verbose: bool = False
    # Given the job and its rows in an epoch, often, and before the steps double. True ends the run.
    poll: Callable[[Job, int], bool] | None = None
    # Settings for the engine's trainer, in place of the recipe's.
    schedule: dict[str, Any] = dataclasses.field(default_factory=dict)
    # What else must be the same for a run to resume.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    keep_spelling: Annotated[
        bool,
        Switch("keep the text of ids from now on, for tables exported as Parquet", section="model"),
    ] = False
    precision: str = "fp32"  # the model's, to be saved with the run
    tuning: Tuning | None = None  # of a run whose epochs were chosen for it
    rival: Rival | None = None
    trial: bool = False  # which leaves the warnings to the run that follows
    evaluates_once: bool = False  # after the last epoch
    reading: Reading | None = None  # of the data, if that has begun already

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def epoch_count(self) -> int:
        """Where none have been chosen, there is one."""
        if self.epochs == AUTO:
            return self.tuning.epochs if self.tuning else 1
        return self.epochs

    @property
    def last_step(self) -> int:
        return self.max_steps or NO_LIMIT


def new_job(schema: Schema, dataset: Dataset, plan: Plan, first_epoch: int = 0) -> Job:
    data = inner(dataset)
    settings = data.order(schema) | dataclasses.asdict(plan.recipe) | plan.settings
    return Job(settings | {"the hold-out": data.division}, data.digests(schema), first_epoch)
