"""Optimizers. In tables they are lazy: only rows with a gradient move, decay or are penalised.

`l2` adds `l2 * weight` to a gradient, as PyTorch's `weight_decay` does outside AdamW.

`row_decay` is the exception. Each step of a table first scales all of its rows by
`1 - lr * row_decay`, whether they have a gradient or not. It does not reach a network's weights.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, TypeAlias

from .._base.arguments import LEAST_POSITIVE, real
from .._base.options import Option, Real
from .settings import LEFT_OUT_AT_DEFAULT, Settings, as_json

_Amount: TypeAlias = Annotated[float, Real()]
_Positive: TypeAlias = Annotated[float, Real(least=LEAST_POSITIVE)]


class _Betas(Option):
    def check(self, name: str, value: Any) -> tuple[float, ...]:
        if not isinstance(value, Sequence) or len(value) != 2:
            raise ValueError(f"{name} must be two numbers, not {value!r}")
        return tuple(real(name, beta, below=1) for beta in value)


class Optimizer(Settings):
    """The base class of the optimizers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        lr, decay = getattr(self, "lr", 0), getattr(self, "row_decay", 0)
        if lr * decay >= 1:
            raise ValueError(
                f"row_decay={decay:g} with lr={lr:g} would erase every row in each step; "
                "their product must be below 1"
            )


@dataclass(frozen=True)
class SGD(Optimizer, type="sgd"):
    """Gradient descent, as `torch.optim.SGD`."""

    lr: _Amount = 1e-3
    momentum: Annotated[float, Real(below=1)] = 0.0
    _: KW_ONLY
    nesterov: bool = False
    l2: _Amount = 0.0
    row_decay: _Amount = field(default=0.0, metadata=LEFT_OUT_AT_DEFAULT)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nesterov", bool(self.nesterov))
        if self.nesterov and self.momentum == 0:
            raise ValueError("nesterov needs a momentum above 0")


@dataclass(frozen=True)
class Adagrad(Optimizer, type="adagrad"):
    """As `torch.optim.Adagrad`."""

    lr: _Amount = 1e-2
    _: KW_ONLY
    initial_accumulator_value: _Amount = 0.0
    eps: _Positive = 1e-10
    l2: _Amount = 0.0
    row_decay: _Amount = field(default=0.0, metadata=LEFT_OUT_AT_DEFAULT)


@dataclass(frozen=True)
class RowWiseAdagrad(Adagrad, type="rowwise_adagrad"):
    """Adagrad with one accumulator a row, of the mean square. A network gets plain Adagrad."""


@dataclass(frozen=True)
class Adam(Optimizer, type="adam"):
    """As `torch.optim.SparseAdam` in a table, and as `torch.optim.Adam` in a network."""

    lr: _Amount = 1e-3
    betas: Annotated[tuple[float, float], _Betas()] = (0.9, 0.999)
    eps: _Positive = 1e-8
    _: KW_ONLY
    l2: _Amount = 0.0
    row_decay: _Amount = field(default=0.0, metadata=LEFT_OUT_AT_DEFAULT)


@dataclass(frozen=True)
class RowWiseAdam(Adam, type="rowwise_adam"):
    """Adam with one second moment a row, of the mean square. A network gets plain Adam."""


@dataclass(frozen=True)
class AdamW(Adam, type="adamw"):
    """As `torch.optim.AdamW`: each update first scales a weight by `1 - lr * weight_decay`."""

    weight_decay: _Amount = 1e-2


@dataclass(frozen=True)
class FTRL(Optimizer, type="ftrl"):
    """FTRL-Proximal (McMahan et al., 2013). `lr` is its alpha; `l1` and `l2` its lambdas."""

    lr: _Positive = 0.05
    _: KW_ONLY
    beta: _Amount = 1.0
    l1: _Amount = 0.0
    l2: _Amount = 0.0
    initial_accumulator_value: _Amount = 0.0


OPTIMIZERS: dict[str, type[Optimizer]] = {
    as_json(kind())["type"]: kind
    for kind in (Adam, RowWiseAdam, AdamW, Adagrad, RowWiseAdagrad, SGD, FTRL)
}
