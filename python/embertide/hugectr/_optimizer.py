"""HugeCTR's optimizers, as ours and as its graph JSON has them."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from .._tables import optimizers
from ._enums import Optimizer_t, Update_t
from ._settings import check_member, refuse


@dataclass(frozen=True)
class _Adam(optimizers.Adam, eps_after_correction=False):
    """HugeCTR adds epsilon before the bias correction in the network too."""


_GROUPS = {
    "Adam": ("adam_hparam", "beta1", "beta2", "epsilon"),
    "AdaGrad": ("adagrad_hparam", "initial_accu_value", "epsilon"),
    "MomentumSGD": ("momentum_sgd_hparam", "momentum_factor"),
    "Nesterov": ("nesterov_hparam", "momentum_factor"),
    "SGD": ("sgd_hparam", "atomic_update"),
}
# The files of a sparse model that hold each optimizer's state, in HugeCTR's spelling.
STATE_FILES = {
    "Adam": ["Adam.m", "Adam.v"],
    "AdaGrad": ["AdaGrad.accm"],
    "MomentumSGD": ["MomentumSGD.momtentum"],
    "Nesterov": ["Nesterov.accm"],
    "SGD": [],
}


@dataclass(frozen=True)
class OptParams:
    optimizer_type: Optimizer_t = Optimizer_t.Adam
    update_type: Update_t = Update_t.Global
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7
    initial_accu_value: float = 0.0
    momentum_factor: float = 0.0
    atomic_update: bool = True

    def __post_init__(self) -> None:
        check_member("optimizer_type", self.optimizer_type, Optimizer_t, *_GROUPS)
        check_member("update_type", self.update_type, Update_t)
        self.native(1.0)

    @property
    def has_momentum(self) -> bool:
        return self.optimizer_type.name in ("MomentumSGD", "Nesterov") and self.momentum_factor > 0

    @property
    def starts_above_zero(self) -> bool:
        return self.optimizer_type.name == "AdaGrad" and self.initial_accu_value > 0

    @property
    def state_files(self) -> list[str]:
        stateless = (
            self.optimizer_type.name in ("MomentumSGD", "Nesterov") and not self.has_momentum
        )
        return [] if stateless else STATE_FILES[self.optimizer_type.name]

    def state_unit(self, lr: float) -> float:
        """HugeCTR's state over ours. Its momentum is a move, and ours a sum of gradients."""
        return -lr if self.has_momentum else 1.0

    def native(self, lr: float) -> optimizers.Optimizer:
        kind, eps = self.optimizer_type.name, max(self.epsilon, 1e-30)
        if kind == "Adam":
            return _Adam(lr, (self.beta1, self.beta2), eps)
        if kind == "AdaGrad":
            start = self.initial_accu_value
            return optimizers.Adagrad(lr, initial_accumulator_value=start, eps=eps)
        momentum = self.momentum_factor * self.has_momentum
        return optimizers.SGD(lr, momentum, nesterov=kind == "Nesterov" and self.has_momentum)

    def to_json(self) -> dict[str, Any]:
        group, *names = _GROUPS[self.optimizer_type.name]
        kinds = {"type": self.optimizer_type.name, "update_type": self.update_type.name}
        return kinds | {group: {name: getattr(self, name) for name in names}}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        kind = Optimizer_t[saved["type"]]
        check_member("an embedding's optimizer", kind, Optimizer_t, *_GROUPS)
        group, *names = _GROUPS[kind.name]
        values = {name: value for name, value in saved.get(group, {}).items() if name in names}
        return cls(kind, Update_t[saved.get("update_type", "Global")], **values)


def CreateOptimizer(
    optimizer_type: Optimizer_t = Optimizer_t.Adam,
    update_type: Update_t = Update_t.Global,
    **options: Any,
) -> OptParams:
    """Takes HugeCTR's arguments, with its defaults."""
    refuse("CreateOptimizer", options.keys() - {e.name for e in dataclasses.fields(OptParams)})
    return OptParams(optimizer_type, update_type, **options)
