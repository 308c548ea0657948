"""How new rows start. A row depends only on the store's seed, the table's name and the key."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._base.arguments import real, signed
from .settings import Settings


class Initializer(Settings):
    """The base of the initializers below."""

    _checks: ClassVar[dict[str, Any]] = {
        "low": signed,
        "high": signed,
        "mean": signed,
        "std": real,
        "value": signed,
    }


@dataclass(frozen=True)
class Uniform(Initializer):
    """Evenly spread from `low` to `high`."""

    _type = "uniform"
    low: float = -0.05
    high: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low > self.high:
            raise ValueError(f"low must not exceed high, but {self.low} > {self.high}")


@dataclass(frozen=True)
class Normal(Initializer):
    """A normal distribution."""

    _type = "normal"
    mean: float = 0.0
    std: float = 0.01


@dataclass(frozen=True)
class TruncatedNormal(Initializer):
    """The part of a normal distribution that lies within two `std` of its mean."""

    _type = "truncated_normal"
    mean: float = 0.0
    std: float = 0.01


@dataclass(frozen=True)
class Constant(Initializer):
    """The same value everywhere."""

    _type = "constant"
    value: float = 0.0
