"""Declarations of labels and features, for `Dataset(features=[...])`.

They are saved with a model, which then needs only raw data. Wherever one takes `column`, a glob, a
range or a comma list declares a feature for each column. `name` defaults to the column's.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from ._base.arguments import LARGEST_FLOAT, one_of, real, signed, text, whole
from ._base.options import Choice, Option, Real, check_fields

__all__ = ["Buckets", "Cross", "Hour", "Ids", "Label", "Number", "Weekday"]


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
    task: Annotated[Literal["binary", "regression", "multiclass"], Choice()] = "binary"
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

    column: str
    _: KW_ONLY
    missing: float | None = None
    clip: tuple[float | None, float | None] = (None, None)
    log: bool | None = None
    standardise: bool = True
    scale: float = 1.0
    width: int | None = None
    split: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        text("column", self.column)
        _check_texts(self, "split", "name")
        signed("missing", self.missing or 0)
        signed("scale", self.scale)
        one_of("log", self.log, True, False, None)
        one_of("standardise", self.standardise, True, False)
        if self.width is not None:
            whole("width", self.width, 1, 65536)
        if not isinstance(self.clip, list | tuple) or len(self.clip) != 2:
            raise TypeError(f"clip must be a pair, the least and the most, not {self.clip!r}")
        ends = [
            signed("clip", end) for end in self.clip if end is not None and abs(end) != float("inf")
        ]
        if ends != sorted(ends):
            raise ValueError(f"clip is backwards: {self.clip!r}")


@dataclass(frozen=True, kw_only=True)
class _Sparse:
    name: str | None = None
    table: str | None = None
    """Features that name one table share its rows. It defaults to the feature's name."""
    dim: int | None = None
    """Floats in a row of the table. It defaults to the model's."""
    pool: Literal["sum", "mean", "sqrtn"] | None = None
    """How a bag's rows are joined: by default summed if they have weights, or else averaged."""
    hash_size: int | None = None
    """Hashes the keys to this many."""

    def __post_init__(self) -> None:
        if not isinstance(self, Cross):
            text("column", getattr(self, "column", None))
        _check_texts(self, "name", "table")
        one_of("pool", self.pool, "sum", "mean", "sqrtn", None)
        for name, most in (("dim", 65536), ("hash_size", 2**63 - 1), ("max_length", 2**31)):
            if getattr(self, name, None) is not None:
                whole(name, getattr(self, name), 1, most)


@dataclass(frozen=True)
class Ids(_Sparse):
    """An id, or a list of them.

    `split` cuts text into a list. `weights` is a column with a number for each id. A list longer
    than `max_length` keeps its first or its last ids. `offset` is added to each key, which
    keeps apart the ids of features that share a table.
    """

    column: str
    _: KW_ONLY
    split: str | None = None
    weights: str | None = None
    max_length: int | None = None
    keep: Literal["first", "last"] = "first"
    offset: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("offset", self.offset, 0, 2**64 - 1)
        _check_texts(self, "split", "weights")
        one_of("keep", self.keep, "first", "last")


@dataclass(frozen=True)
class Buckets(_Sparse):
    """A number's bucket, as an id named `column.bucket`.

    Buckets lie between `bounds`, or between the sample's `quantiles`. With neither, they grow with
    the square of the number's logarithm, which suits counts.
    """

    column: str
    bounds: Sequence[float] | None = None
    _: KW_ONLY
    quantiles: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quantiles is not None:
            whole("quantiles", self.quantiles, 2, 100_000)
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
    column: str
    _: KW_ONLY
    format: str | None = None
    """How the column writes times, as for `strptime`. It is inferred unless given."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_texts(self, "format")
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


def _check_texts(feature: object, *names: str) -> None:
    for name in names:
        if getattr(feature, name) is not None:
            text(name, getattr(feature, name))
