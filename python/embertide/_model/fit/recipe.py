"""The options of `fit` that change what is learned. A run resumes only with the same ones."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, TypeAlias

from ..._base.arguments import LEAST_POSITIVE
from ..._base.options import Choice, Real, Text, Whole, check_fields

HIGHER_IS_BETTER = {"auc": True, "gauc": True, "accuracy": True, "logloss": False, "rmse": False}
HIGHER_IS_BETTER |= {"recall": True, "ndcg": True}

GroupColumn: TypeAlias = Annotated[
    str | None, Text("also measure the AUC within each value of this column", "COL")
]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    warmup_steps: Annotated[
        int, Whole("raise the learning rates from 0 over so many steps", least=0, section="steps")
    ] = 0
    decay: Annotated[
        Literal["polynomial", "cosine"] | None, Choice("lower the rates after the warm-up")
    ] = None
    decay_steps: Annotated[
        int | None, Whole("steps that the decay takes (default: the rest of the run)")
    ] = None
    decay_power: Annotated[float, Real("the power of a polynomial decay", least=LEAST_POSITIVE)] = (
        1.0
    )
    final_rate: Annotated[
        float, Real("the rate after the decay, as a share of the first", below=1)
    ] = 0.0
    clip_norm: Annotated[
        float | None, Real("scale the gradient down to at most this norm", least=LEAST_POSITIVE)
    ] = None
    accumulate: Annotated[int, Whole("batches in a step")] = 1
    eval_every: Annotated[
        int | None, Whole("evaluate within epochs too", "STEPS", section="evaluation")
    ] = None
    group: GroupColumn = None
    monitor: Annotated[
        str | None,
        Choice(
            "the metric that --patience and the plateau watch (default: auc)",
            choices=tuple(HIGHER_IS_BETTER),
        ),
    ] = None
    patience: Annotated[
        int | None, Whole("stop after N evaluations with no gain, and keep the best model")
    ] = None
    plateau_factor: Annotated[
        float | None, Real("multiply the learning rates by this on a plateau", least=1e-9, below=1)
    ] = None
    plateau_patience: Annotated[int, Whole("evaluations with no gain that make a plateau")] = 1

    def __post_init__(self) -> None:
        check_fields(self)
        if self.decay is None and (self.decay_steps or self.final_rate or self.decay_power != 1):
            raise ValueError("decay_steps, decay_power and final_rate need a decay")

    @property
    def watches(self) -> bool:
        """Whether evaluations steer the run."""
        return self.patience is not None or self.plateau_factor is not None

    def without_evaluation(self) -> Self:
        none: dict[str, Any] = dict.fromkeys(self.needs_evaluation())
        return replace(self, **none)

    def needs_evaluation(self) -> list[str]:
        names = ("eval_every", "group", "monitor", "patience", "plateau_factor")
        return [name for name in names if getattr(self, name) is not None]

    def check_evaluation(self, given: bool) -> None:
        if not given and (names := self.needs_evaluation()):
            raise ValueError(f"{names[0]} needs data to evaluate on: give eval or a hold-out")
