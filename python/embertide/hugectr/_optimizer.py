"""HugeCTR's optimizers, as ours and as its graph JSON has them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import real
from .._tables import optimizers
from ._enums import Optimizer_t, Update_t
from ._settings import check_member, others_to, refuse


@dataclass(frozen=True)
class _Adam(optimizers.Adam, eps_after_correction=False):
    """HugeCTR adds epsilon before the bias correction in the network too."""


@dataclass(frozen=True)
class StateUnit:
    """HugeCTR's state is ours times `factor`, less `start`."""

    factor: float = 1.0
    start: float = 0.0

    def theirs(self, ours: NDArray[np.float32]) -> NDArray[np.float32]:
        values = ours * np.float32(self.factor) - np.float32(self.start)
        return np.maximum(values, 0) if self.start else values

    def ours(self, theirs: NDArray[np.float32]) -> NDArray[np.float32]:
        return (theirs + np.float32(self.start)) / np.float32(self.factor)


_FTRL_EPSILON = 2.0**-23
_GROUPS = {
    "Adam": ("adam_hparam", "beta1", "beta2", "epsilon"),
    "AdaGrad": ("adagrad_hparam", "initial_accu_value", "epsilon"),
    "MomentumSGD": ("momentum_sgd_hparam", "momentum_factor"),
    "Nesterov": ("nesterov_hparam", "momentum_factor"),
    "SGD": ("sgd_hparam", "atomic_update"),
    "Ftrl": ("ftrl_hparam", "beta", "lambda1", "lambda2"),
}
# The files of a sparse model that hold each optimizer's state, in HugeCTR's spelling.
STATE_FILES = {
    "Adam": ["Adam.m", "Adam.v"],
    "AdaGrad": ["AdaGrad.accm"],
    "MomentumSGD": ["MomentumSGD.momtentum"],
    "Nesterov": ["Nesterov.accm"],
    "SGD": [],
    "Ftrl": ["Ftrl.n", "Ftrl.z"],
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
    beta: float = 0.0
    lambda1: float = 0.0
    lambda2: float = 0.0

    def __post_init__(self) -> None:
        check_member("optimizer_type", self.optimizer_type, Optimizer_t, *_GROUPS)
        check_member("update_type", self.update_type, Update_t)
        self.native(1.0, 1)

    @property
    def has_momentum(self) -> bool:
        return self.optimizer_type.name in ("MomentumSGD", "Nesterov") and self.momentum_factor > 0

    @property
    def starts_above_zero(self) -> bool:
        return self.optimizer_type.name == "AdaGrad" and self.initial_accu_value > 0

    @property
    def misplaced(self) -> bool:
        """Whether Ftrl has Adam's settings, as it does when a call gives its own without names."""
        changed = (self.beta1, self.beta2) != (OptParams.beta1, OptParams.beta2)
        return changed and self.optimizer_type.name == "Ftrl"

    @property
    def state_files(self) -> list[str]:
        stateless = (
            self.optimizer_type.name in ("MomentumSGD", "Nesterov") and not self.has_momentum
        )
        return [] if stateless else STATE_FILES[self.optimizer_type.name]

    def state_units(self, lr: float, batch: int) -> list[StateUnit]:
        """For each state file. HugeCTR's momentum is a move, and ours a sum of gradients."""
        if self.optimizer_type.name == "Ftrl":
            return [StateUnit(batch**-2, _FTRL_EPSILON), StateUnit(1 / batch)]
        return [StateUnit(-lr if self.has_momentum else 1.0)] * len(self.state_files)

    def native(self, lr: float, batch: int) -> optimizers.Optimizer:
        kind, eps = self.optimizer_type.name, max(self.epsilon, 1e-30)
        if kind == "Ftrl":
            # Ours takes the sum of a batch's gradients, and HugeCTR's their mean.
            return optimizers.FTRL(
                lr,
                beta=batch * real("beta", self.beta),
                l1=batch * real("lambda1", self.lambda1),
                l2=batch * real("lambda2", self.lambda2),
                initial_accumulator_value=batch**2 * _FTRL_EPSILON,
            )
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


@others_to(refuse)
def CreateOptimizer(
    optimizer_type: Optimizer_t = Optimizer_t.Adam,
    update_type: Update_t = Update_t.Global,
    beta1: float = OptParams.beta1,
    beta2: float = OptParams.beta2,
    epsilon: float = OptParams.epsilon,
    initial_accu_value: float = OptParams.initial_accu_value,
    momentum_factor: float = OptParams.momentum_factor,
    atomic_update: bool = OptParams.atomic_update,
    *,
    beta: float = OptParams.beta,
    lambda1: float = OptParams.lambda1,
    lambda2: float = OptParams.lambda2,
) -> OptParams:
    """Each type reads its own settings. Ftrl's are `beta`, `lambda1` and `lambda2`."""
    return OptParams(**locals())
