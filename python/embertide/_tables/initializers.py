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
class Uniform(Initializer, type="uniform"):
    """Evenly spread from `low` to `high`."""

    low: float = -0.05
    high: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low > self.high:
            raise ValueError(f"low must not exceed high, but {self.low} > {self.high}")


@dataclass(frozen=True)
class Normal(Initializer, type="normal"):
    """A normal distribution."""

    mean: float = 0.0
    std: float = 0.01


@dataclass(frozen=True)
class TruncatedNormal(Initializer, type="truncated_normal"):
    """The part of a normal distribution that lies within two `std` of its mean."""

    mean: float = 0.0
    std: float = 0.01


@dataclass(frozen=True)
class Constant(Initializer, type="constant"):
    """The same value everywhere."""

    value: float = 0.0
