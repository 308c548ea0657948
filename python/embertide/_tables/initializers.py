"""How new rows start. A row depends only on the store's seed, the table's name and the key."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

from .._base.arguments import LARGEST_FLOAT
from .._base.options import Real
from .settings import Settings

_Signed: TypeAlias = Annotated[float, Real(least=-LARGEST_FLOAT)]


class Initializer(Settings):
    """The base class of the initializers, which say how a table's new rows start."""


@dataclass(frozen=True)
class Uniform(Initializer, type="uniform"):
    """Evenly spread from `low` to `high`."""

    low: _Signed = -0.05
    high: _Signed = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low > self.high:
            raise ValueError(f"low must not exceed high, but {self.low} > {self.high}")


@dataclass(frozen=True)
class Normal(Initializer, type="normal"):
    """A normal distribution."""

    mean: _Signed = 0.0
    std: Annotated[float, Real()] = 0.01


@dataclass(frozen=True)
class TruncatedNormal(Initializer, type="truncated_normal"):
    """The part of a normal distribution that lies within two `std` of its mean."""

    mean: _Signed = 0.0
    std: Annotated[float, Real()] = 0.01


@dataclass(frozen=True)
class Constant(Initializer, type="constant"):
    """The same value everywhere."""

    value: _Signed = 0.0
