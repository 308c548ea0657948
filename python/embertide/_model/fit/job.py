"""What a call to `fit` trains on and how far it has come. It is saved with the model."""

from dataclasses import dataclass, field
from typing import Any, Self

from .watch import Watch


@dataclass
class Untold:
    """What the run's next records will hold. It is saved beside the `Job`, whose form is fixed."""

    # Since the last record of training. The loss is summed over the rows.
    rows: int = 0
    loss: float = 0.0
    rate: float = 1.0  # of the last step
    epoch: bool = False  # whether an epoch has ended, and lacks its record


@dataclass
class Job:
    settings: dict[str, Any]
    files: list[dict[str, Any]]  # each one's `name` and `digest`
    first_epoch: int  # how many epochs the model had begun before
    steps: int = 0
    rows: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)  # results of the finished ones
    # Of the epoch under way. The loss is summed over its rows.
    epoch_batches: int = 0
    epoch_rows: int = 0
    epoch_loss: float = 0.0
    decay_steps: int = 0
    evaluated_step: int = -1
    evaluation_due: bool = False  # whether a signal came between a step and its evaluation
    watch: Watch = field(default_factory=Watch)

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        job = cls(**saved)
        job.watch = Watch(**saved["watch"])
        return job

    @property
    def epoch(self) -> int:
        """The model's number for the one under way, which settles its order."""
        return self.first_epoch + len(self.epochs)

    def epoch_result(self) -> dict[str, Any]:
        return {"rows": self.epoch_rows, "loss": self.epoch_loss / self.epoch_rows}

    def finish_epoch(self) -> None:
        self.epochs.append(self.epoch_result())
        self.epoch_batches, self.epoch_rows, self.epoch_loss = 0, 0, 0.0

    def has_data_of(self, saved: dict[str, Any]) -> bool:
        return [each["digest"] for each in self.files] == [f["digest"] for f in saved["files"]]

    def differences(self, other: "Job") -> list[str]:
        """How `other` departs from this one. Files may move, so only their contents count."""
        found = [
            f"{name} was {self.settings[name]!r} and is now {value!r}"
            for name, value in other.settings.items()
            if self.settings.get(name, value) != value
        ]
        if len(self.files) != len(other.files):
            found.append(f"the data had {len(self.files)} files and now has {len(other.files)}")
        for old, new in zip(self.files, other.files, strict=False):
            if old["digest"] != new["digest"]:
                return [*found, f"the data in {new['name']} is not what {old['name']} held"]
        return found
