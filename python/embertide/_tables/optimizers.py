"""Optimizers. In tables they are lazy: only rows with a gradient move, decay or are penalised.

`l2` adds `l2 * weight` to a gradient, as PyTorch's `weight_decay` does outside AdamW.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from .._base.arguments import positive, real
from .settings import Settings, as_json


def _betas(name: str, value: Sequence[float]) -> tuple[float, ...]:
    if not isinstance(value, Sequence) or len(value) != 2:
        raise ValueError(f"{name} must be two numbers, not {value!r}")
    return tuple(real(name, beta, below=1) for beta in value)


class Optimizer(Settings):
    """The base of the optimizers below."""

    _checks: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(["lr", "l1", "l2", "beta", "weight_decay"], real),
        "initial_accumulator_value": real,
        "momentum": lambda name, value: real(name, value, below=1),
        "nesterov": lambda _, value: bool(value),
        "betas": _betas,
        "eps": positive,
    }


@dataclass(frozen=True)
class SGD(Optimizer, type="sgd"):
    """Gradient descent, as `torch.optim.SGD`."""

    lr: float = 1e-3
    momentum: float = 0.0
    _: KW_ONLY
    nesterov: bool = False
    l2: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and self.momentum == 0:
            raise ValueError("nesterov needs a momentum above 0")


@dataclass(frozen=True)
class Adagrad(Optimizer, type="adagrad"):
    """As `torch.optim.Adagrad`."""

    lr: float = 1e-2
    _: KW_ONLY
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10
    l2: float = 0.0


@dataclass(frozen=True)
class RowWiseAdagrad(Adagrad, type="rowwise_adagrad"):
    """Adagrad with one accumulator a row, of the mean square. A network gets plain Adagrad."""


@dataclass(frozen=True)
class Adam(Optimizer, type="adam"):
    """As `torch.optim.SparseAdam` in a table, and as `torch.optim.Adam` in a network."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    _: KW_ONLY
    l2: float = 0.0


@dataclass(frozen=True)
class AdamW(Adam, type="adamw"):
    """As `torch.optim.AdamW`: each update first scales a weight by `1 - lr * weight_decay`."""

    weight_decay: float = 1e-2


@dataclass(frozen=True)
class FTRL(Optimizer, type="ftrl"):
    """FTRL-Proximal (McMahan et al., 2013). `lr` is its alpha; `l1` and `l2` its lambdas."""

    lr: float = 0.05
    _: KW_ONLY
    beta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    initial_accumulator_value: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("lr", self.lr)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    as_json(kind())["type"]: kind for kind in (Adam, AdamW, Adagrad, RowWiseAdagrad, SGD, FTRL)
}
