"""Declarations of labels and features, for `Dataset(features=[...])`.

They are saved with a model, which then needs only raw data. Wherever one takes `column`, a glob, a
range or a comma list declares a feature for each column. `name` defaults to the column's.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal, TypeAlias

from ._base.arguments import LARGEST_FLOAT, one_of, real, signed, text
from ._base.options import Choice, Option, Real, Text, Whole, check_fields

__all__ = ["Buckets", "Cross", "Hour", "Ids", "Label", "Number", "Weekday"]

_Column: TypeAlias = Annotated[str, Text()]
_Name: TypeAlias = Annotated[str | None, Text()]


@dataclass(frozen=True)
class Label:
    """What the model predicts. `loss_weight` weighs its loss against the other labels'.

    A binary label may be 1 where the column is `positive`, or at least `threshold`. A regression
    label is any number. A multiclass label is one of `classes`, by default those in the sample.
    """

    column: str
    _: KW_ONLY
    positive: Annotated[
        str | int | float | None,
        Option("the label's value that counts as 1", "VALUE", section="columns"),
    ] = None
    threshold: Annotated[
        float | None, Real("a label of at least this counts as 1", least=-LARGEST_FLOAT)
    ] = None
    task: Annotated[
        Literal["binary", "regression", "multiclass"], Choice("what the label holds")
    ] = "binary"
    classes: Sequence[str | int] | None = None
    loss_weight: float = 1.0

    def __post_init__(self) -> None:
        text("column", self.column)
        check_fields(self)
        real("loss_weight", self.loss_weight)
        if self.task != "binary" and (self.positive, self.threshold) != (None, None):
            raise ValueError("positive and threshold are for a binary label")
        if self.classes is not None:
            names = () if isinstance(self.classes, str) else tuple(map(str, self.classes))
            if self.task != "multiclass" or not 1 < len(names) == len(set(names)):
                raise ValueError("classes are two distinct values or more, of a multiclass label")
            object.__setattr__(self, "classes", names)
        if not isinstance(self.positive, str | int | float | None):
            raise TypeError(f"positive must be text or a number, not {self.positive!r}")
        if self.threshold is not None and self.positive is not None:
            raise ValueError("a label takes positive or threshold, not both")


@dataclass(frozen=True)
class Number:
    """A number or a vector of them, which the network reads directly.

    The steps run in the order of the arguments. `missing`, `log` and `width` are inferred unless
    given. `log` is sign(x) log(1 + |x|). `split` cuts text into a vector.
    """

    column: _Column
    _: KW_ONLY
    missing: float | None = None
    clip: tuple[float | None, float | None] = (None, None)
    log: bool | None = None
    standardise: bool = True
    scale: float = 1.0
    width: Annotated[int | None, Whole(most=65536)] = None
    split: _Name = None
    name: _Name = None

    def __post_init__(self) -> None:
        check_fields(self)
        signed("missing", self.missing or 0)
        signed("scale", self.scale)
        one_of("log", self.log, True, False, None)
        one_of("standardise", self.standardise, True, False)
        if not isinstance(self.clip, list | tuple) or len(self.clip) != 2:
            raise TypeError(f"clip must be a pair, the least and the most, not {self.clip!r}")
        ends = [
            signed("clip", end) for end in self.clip if end is not None and abs(end) != float("inf")
        ]
        if ends != sorted(ends):
            raise ValueError(f"clip is backwards: {self.clip!r}")


@dataclass(frozen=True, kw_only=True)
class _Sparse:
    name: _Name = None
    table: _Name = None
    """Features that name one table share its rows. It defaults to the feature's name."""
    dim: Annotated[int | None, Whole(most=65536)] = None
    """Floats in a row of the table. It defaults to the model's."""
    pool: Annotated[Literal["sum", "mean", "sqrtn"] | None, Choice()] = None
    """How a bag's rows are joined: by default summed if they have weights, or else averaged."""
    hash_size: Annotated[int | None, Whole()] = None
    """Hashes the keys to this many."""

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class Ids(_Sparse):
    """An id, or a list of them.

    `split` cuts text into a list. `weights` is a column with a number for each id. A list longer
    than `max_length` keeps its first or its last ids. `offset` is added to each key, which
    keeps apart the ids of features that share a table.
    """

    column: _Column
    _: KW_ONLY
    split: _Name = None
    weights: _Name = None
    max_length: Annotated[int | None, Whole(most=2**31)] = None
    keep: Annotated[Literal["first", "last"], Choice()] = "first"
    offset: Annotated[int, Whole(least=0, most=2**64 - 1)] = 0


@dataclass(frozen=True)
class Buckets(_Sparse):
    """A number's bucket, as an id named `column.bucket`.

    Buckets lie between `bounds`, or between the sample's `quantiles`. With neither, they grow with
    the square of the number's logarithm, which suits counts.
    """

    column: _Column
    bounds: Sequence[float] | None = None
    _: KW_ONLY
    quantiles: Annotated[int | None, Whole(least=2, most=100_000)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bounds is None:
            return
        if self.quantiles is not None:
            raise ValueError("buckets take bounds or quantiles, not both")
        if isinstance(self.bounds, str) or not hasattr(self.bounds, "__iter__"):
            raise TypeError(f"bounds must be a list of numbers, not {self.bounds!r}")
        bounds = tuple(signed("a bound", bound) for bound in self.bounds)
        if not bounds or any(a >= b for a, b in itertools.pairwise(bounds)):
            raise ValueError(f"bounds must be one number or more, each above the last: {bounds}")
        object.__setattr__(self, "bounds", bounds)


@dataclass(frozen=True)
class _Time(_Sparse):
    column: _Column
    _: KW_ONLY
    format: _Name = None
    """How the column writes times, as for `strptime`. It is inferred unless given."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format and not re.fullmatch("[^%]*(%[YymdHIMSfpbBaAzZX%][^%]*)+", self.format):
            raise ValueError(
                "a format is made of %Y %y %m %d %H %I %M %S %f %p %b %B %a %A %z %Z and %X, "
                f"unlike {self.format!r}"
            )


@dataclass(frozen=True)
class Hour(_Time):
    """A time's hour in UTC, from 0 to 23, as an id named `column.hour`."""


@dataclass(frozen=True)
class Weekday(_Time):
    """A time's weekday in UTC, from 0 for Monday to 6, as an id named `column.weekday`."""


@dataclass(frozen=True)
class Cross(_Sparse):
    """An id for each combination of sparse features' or columns' ids, named as `a*b`."""

    features: Sequence[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.features, list | tuple) or not 2 <= len(self.features) <= 16:
            raise ValueError(f"a cross takes a list of 2 to 16 names, not {self.features!r}")
        for name in self.features:
            text("a crossed feature", name)
