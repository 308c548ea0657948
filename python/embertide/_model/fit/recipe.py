"""The options of `fit` that change what is learned. A run resumes only with the same ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..._base.arguments import one_of, positive, real, text, whole

HIGHER_IS_BETTER = {"auc": True, "gauc": True, "accuracy": True, "logloss": False, "rmse": False}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    warmup_steps: int = 0
    decay: Literal["polynomial", "cosine"] | None = None
    decay_steps: int | None = None
    decay_power: float = 1.0
    final_rate: float = 0.0
    clip_norm: float | None = None
    accumulate: int = 1
    eval_every: int | None = None
    group: str | None = None
    monitor: str | None = None
    patience: int | None = None
    plateau_factor: float | None = None
    plateau_patience: int = 1

    def __post_init__(self) -> None:
        one_of("decay", self.decay, "polynomial", "cosine", None)
        one_of("monitor", self.monitor, *HIGHER_IS_BETTER, None)
        checks: dict[str, Callable[[str, object], object]] = {
            "warmup_steps": lambda name, value: whole(name, value, 0),
            **dict.fromkeys(
                ["decay_steps", "accumulate", "eval_every", "patience", "plateau_patience"], whole
            ),
            **dict.fromkeys(["decay_power", "clip_norm"], positive),
            "final_rate": lambda name, value: real(name, value, below=1),
            "plateau_factor": lambda name, value: real(name, value, 1e-9, 1),
            "group": text,
        }
        for name, check in checks.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(name, value))
        if self.decay is None and (self.decay_steps or self.final_rate or self.decay_power != 1):
            raise ValueError("decay_steps, decay_power and final_rate need a decay")

    @property
    def watches(self) -> bool:
        """Whether evaluations steer the run."""
        return self.patience is not None or self.plateau_factor is not None

    def needs_evaluation(self) -> list[str]:
        names = ("eval_every", "group", "monitor", "patience", "plateau_factor")
        return [name for name in names if getattr(self, name) is not None]
