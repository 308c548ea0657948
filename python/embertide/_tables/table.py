"""One embedding table."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._base.aligned import aligned_empty
from .._base.arguments import whole
from .._base.face import Face
from .._base.options import Choice, Whole, check_fields, checked
from .._base.settled import Settled, rate_ways
from .initializers import Initializer, Uniform
from .keys import as_keys
from .optimizers import Adam, Optimizer
from .settings import as_json
from .stored import Chunk, StoredTable

Pool: TypeAlias = Literal["sum", "mean", "sqrtn"]
POOLS = ("sum", "mean", "sqrtn")
ROW_TYPES: tuple[Literal["fp32", "fp16"], ...] = ("fp32", "fp16")


Dim: TypeAlias = Annotated[int, Whole("the width of an embedding", most=65536)]
RowType: TypeAlias = Annotated[
    Literal["fp32", "fp16"], Choice("the type of the numbers that tables hold", section="model")
]


@dataclass(frozen=True)
class Retention:
    """When an id gets a row, and when it loses it."""

    min_count: Annotated[
        int, Whole("sightings before an id gets a row", most=10**6, section="model")
    ] = 1
    expire_after: Annotated[
        int | None,
        Whole("drop a row that has not been trained for so many steps", "STEPS", most=2**40 - 1),
    ] = None

    def __post_init__(self) -> None:
        check_fields(self)


@checked()
def table_settings(
    name: str,
    dim: Dim,
    optimizer: Optimizer | None,
    initializer: Initializer | None,
    min_count: int,
    expire_after: int | None,
    rows: RowType,
) -> dict[str, Any]:
    if not isinstance(name, str):
        raise TypeError(f"a table's name must be text, not {name!r}")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer must be one such as embertide.Adam(), not {optimizer!r}")
    if not isinstance(initializer, Initializer | None):
        raise TypeError(f"initializer must be one such as embertide.Normal(), not {initializer!r}")
    return {
        "name": name,
        "dim": dim,
        "optimizer": as_json(optimizer or Adam()),
        "initializer": as_json(initializer or Uniform()),
        **asdict(Retention(1 if min_count == 0 else min_count, expire_after)),
        # Format version 1 has no such member.
        **({} if rows == "fp32" else {"rows": rows}),
    }


class Table(Face[StoredTable], Settled):
    """Rows of `dim` floats, by id. Get one from a `Store`. Any threads may call it at once."""

    @classmethod
    def _ways(cls) -> dict[str, str]:
        made = ("dim", "optimizer", "initializer", "min_count", "expire_after")
        return (
            rate_ways("store.table")
            | {name: f"give {name}= to store.table, or to the model that makes it" for name in made}
            | dict.fromkeys(["weight", "weights"], "call table.assign(ids, rows)")
            | {"rows": "call table.assign(ids, rows), or give rows='fp16' to store.table"}
            | dict.fromkeys(
                ["frozen", "trainable", "requires_grad"],
                "add no gradients to it, or give its model TableOptions(frozen=True)",
            )
        )

    @property
    def name(self) -> str:
        """The table's name in its store."""
        return self._inner.name

    @property
    def dim(self) -> int:
        """The number of floats in an embedding."""
        return self._inner.dim

    def lookup(
        self,
        ids: ArrayLike,
        offsets: ArrayLike | None = None,
        pool: Pool = "mean",
        weights: ArrayLike | None = None,
        *,
        train: bool = True,
    ) -> NDArray[np.float32]:
        """The rows of `ids`, with shape `ids.shape + (dim,)`. Missing rows are created, or counted
        towards `min_count`.

        With n + 1 `offsets`, bag i is `ids[offsets[i]:offsets[i + 1]]`, and the result has one
        pooled row for each bag. With `train=False` nothing changes, and unknown ids give zeros.
        """
        packed, shape = _pack(self._inner.number, ids, offsets, pool, weights)
        rows = aligned_empty((*shape, self._inner.dim))
        access = _core.Access.train if train else _core.Access.read
        self._inner.link.core.lookup([packed], access, [rows.reshape(-1, self._inner.dim)])
        return rows

    def add_gradients(
        self,
        ids: ArrayLike,
        grads: ArrayLike,
        offsets: ArrayLike | None = None,
        pool: Pool = "mean",
        weights: ArrayLike | None = None,
    ) -> None:
        """Adds the gradients of what the same `lookup` returns. `Store.step` applies them."""
        packed, shape = _pack(self._inner.number, ids, offsets, pool, weights)
        self._inner.link.core.add_gradients([packed], [self._matrix("grads", grads, shape)])

    def assign(self, ids: ArrayLike, rows: ArrayLike) -> None:
        """Sets rows, and keeps their optimizer state. Of a repeated id's rows, the last counts."""
        keys = as_keys(ids)
        self._inner.assign(keys.reshape(-1), self._matrix("rows", rows, keys.shape))

    def remove(self, ids: ArrayLike) -> None:
        """Removes rows with their state and pending gradients. Unknown ids are ignored."""
        self._inner.link.core.remove(self._inner.number, as_keys(ids).reshape(-1))

    def chunks(self, size: int = 65536) -> Iterator[Chunk]:
        """Yields `(keys, rows)`, at most `size` at a time, in no stated order.

        The table may change meanwhile: a key that is present throughout comes exactly once.
        """
        return self._inner.chunks(whole("size", size), self._inner.dim)

    def __contains__(self, id: int | float | str | bytes) -> bool:
        return (
            len(self._inner.present(as_keys(np.array([id], dtype=object)), self._inner.dim)[0]) > 0
        )

    def __len__(self) -> int:
        return self._inner.link.core.table_size(self._inner.number)

    def __repr__(self) -> str:
        return f"<Table {self.name!r}: {len(self)} rows of {self.dim}>"

    def _ship(self, _: str) -> tuple[Any, ...]:
        return Table, (self._inner,)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"table {self.name!r} cannot be pickled or copied; save its store, or a state_dict()"
        )

    def _matrix(self, name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float32]:
        array = np.require(values, np.float32, ["C", "A"])
        wanted = (*shape, self._inner.dim)
        if array.shape != wanted and not (array.size == 0 and 0 in shape):
            raise ValueError(
                f"{name} for table {self.name!r} must have shape {wanted}, not {array.shape}"
            )
        return array.reshape(-1, self._inner.dim)


def _pack(
    table: int, ids: ArrayLike, offsets: ArrayLike | None, pool: str, weights: ArrayLike | None
) -> tuple[_core.Ids, tuple[int, ...]]:
    """The ids as the engine takes them, and the shape of their rows without the last dimension."""
    if pool not in POOLS:
        raise ValueError(f"pool must be one of {', '.join(POOLS)}, not {pool!r}")
    keys = as_keys(ids).view(np.int64)
    if offsets is None:
        if weights is not None:
            raise ValueError("weights apply to bags, so they need offsets")
        return _core.Ids(table, keys.reshape(-1)), keys.shape
    bounds = np.asarray(offsets)
    if keys.ndim != 1 or bounds.ndim != 1:
        raise ValueError(f"ids and offsets must be flat, not {keys.shape} and {bounds.shape}")
    if bounds.size and bounds.dtype.kind not in "iu":
        raise TypeError(f"offsets must be integers, not {bounds.dtype}")
    factors = None if weights is None else np.require(weights, np.float32, ["C", "A"])
    if factors is not None and factors.shape != keys.shape:
        raise ValueError(f"weights must have the ids' shape, {keys.shape}, not {factors.shape}")
    packed = _core.Ids(table, keys, np.require(bounds, np.int64, ["C", "A"]), factors, pool)
    return packed, (len(bounds) - 1,)
