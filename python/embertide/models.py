"""Ready-made models.

Each has a logit for every label. `dim` is the width of the tables whose features do not give one.
`optimizer` trains both the tables and the network, and defaults to `Adam()`. `seed` settles the
starting weights and dropout. `memory` and `path` are a `Store`'s, and `min_count` and
`expire_after` its tables'.
"""

from collections.abc import Sequence

from ._arguments import PathLike, whole
from ._budget import Size
from ._data.schema import Schema
from ._definition import Definition
from ._model import Model
from ._optimizers import Optimizer
from ._store import Store

__all__ = ["DCN", "MLP"]


class MLP(Model):
    """ReLU layers over all features."""

    def __init__(
        self,
        schema: Schema,
        dim: int = 16,
        hidden: Sequence[int] = (256, 128),
        *,
        dropout: float = 0.0,
        optimizer: Optimizer | None = None,
        min_count: int = 1,
        expire_after: int | None = None,
        memory: Size | None = None,
        path: PathLike | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        graph = Definition("mlp", schema, optimizer, min_count, expire_after)
        graph.logits(graph.tower(graph.features(dim), hidden, dropout))
        super().__init__(graph.build(Store(memory, path, seed, threads)))


class DCN(Model):
    """Deep & Cross Network (Wang et al., 2017): cross layers beside ReLU layers."""

    def __init__(
        self,
        schema: Schema,
        dim: int = 16,
        hidden: Sequence[int] = (256, 128),
        *,
        cross_layers: int = 3,
        dropout: float = 0.0,
        optimizer: Optimizer | None = None,
        min_count: int = 1,
        expire_after: int | None = None,
        memory: Size | None = None,
        path: PathLike | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        graph = Definition("dcn", schema, optimizer, min_count, expire_after)
        x = graph.features(dim)
        deep = graph.tower(x, hidden, dropout)
        cross = graph.layer("cross", "cross", x, layers=whole("cross_layers", cross_layers, 1, 64))
        graph.logits(graph.layer("concat", "joined", deep, cross))
        super().__init__(graph.build(Store(memory, path, seed, threads)))
