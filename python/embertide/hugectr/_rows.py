"""HugeCTR's tensors of several rows a sample, and what the graph's layers can do to them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._graph.graph import Graph
from .._graph.tensor import Tensor


@dataclass(frozen=True)
class Value:
    """A sample's values, flat. HugeCTR sees `fold` rows of this `shape` for each sample."""

    flat: Tensor
    shape: tuple[int, ...]
    fold: int = 1

    @property
    def vectors(self) -> int:
        """How many of its last axis a sample has."""
        return self.flat.width // self.shape[-1]

    @property
    def shown(self) -> str:
        rows = f"batch x {self.fold}" if self.fold > 1 else "batch"
        return f"({', '.join([rows, *map(str, self.shape)])})"


class Rows:
    """A graph has neither constants nor bare parameters, so these start from some tensor `x`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def shaped(self, x: Tensor, *dims: int) -> Tensor:
        return x if x.dims == dims else self.graph.reshape(x, dims)

    def value(self, x: Tensor, shape: Sequence[int]) -> Value:
        return Value(self.shaped(x, x.width), tuple(shape), x.width // math.prod(shape))

    def filled(self, x: Tensor, width: int, number: float = 0) -> Tensor:
        part = self.graph.affine(self.graph.slice(x, 0, min(width, x.width)), 0, number)
        while part.width < width:
            rest = self.graph.slice(part, 0, min(width - part.width, part.width))
            part = self.graph.concat([part, rest])
        return part

    def counting(self, x: Tensor, width: int) -> Tensor:
        """0, 1, 2 and so on."""
        part = self.filled(x, 1)
        while part.width < width:
            part = self.graph.concat([part, part + part.width])
        return self.graph.slice(part, 0, width)

    def parameter(self, x: Tensor, width: int) -> Tensor:
        """Learned numbers, as a row that stretches. They are the `bias` of the tensor's layer."""
        return self.graph.bias(self.shaped(self.filled(x, width), 1, width))

    def side_by_side(self, rows: int, parts: Sequence[tuple[Tensor, int, int, int]]) -> Tensor:
        """Joins each row's parts. A part is a tensor, its rows' stride, and a range in each."""
        pieces = [
            x if end - begin == x.width else self.graph.slice(x, at + begin, at + end)
            for row, (x, stride, begin, end) in itertools.product(range(rows), parts)
            for at in [row * stride]
        ]
        return self.graph.concat(pieces)

    def repeated(self, x: Tensor, width: int, times: int) -> Tensor:
        """Each run of `width` values, so many times running."""
        copies = self.shaped(self.filled(x, times), 1, times, 1)
        return self.shaped(x, x.width // width, 1, width) + copies

    def standardised(self, x: Value, eps: float) -> Tensor:
        """Each vector by itself, as (vectors, dim)."""

        def mean(each: Tensor) -> Tensor:
            return self.shaped(self.graph.reduce(each, "mean"), x.vectors, 1)

        vectors = self.shaped(x.flat, x.vectors, x.shape[-1])
        centred = vectors - mean(vectors)
        return centred / self.graph.activation(mean(centred * centred) + eps, "sqrt")

    def below(self, length: Tensor, places: int) -> Tensor:
        """For each place from 0, 1 if it is below the length, and else 0."""
        room = self.graph.activation(length - self.counting(length, places), "relu")
        return room / (room + 1e-18)

    def attention(
        self, query: Value, key: Value, value: Value, mask: Value | None, heads: int
    ) -> Tensor:
        """All heads in one product: each has a copy of the queries, with zeros for the others."""
        graph, (count, dim), others = self.graph, query.shape, key.shape[0]
        size = dim // heads
        ones, zeros = self.filled(query.flat, size, 1), self.filled(query.flat, dim)
        own = self.shaped(graph.concat([ones, *[zeros, ones] * (heads - 1)]), heads, 1, dim)
        queries = self.shaped(query.flat, 1, count, dim) * (own * size**-0.5)
        scores = graph.matmul(
            self.shaped(queries, heads * count, dim),
            self.shaped(key.flat, others, dim),
            transpose_b=True,
        )
        if mask:
            penalty = self.shaped(graph.affine(mask.flat, 10_000, -10_000), 1, count, others)
            scores = self.shaped(scores, heads, count, others) + penalty
        shares = self.shaped(graph.softmax(scores), heads * count, others)
        mixed = self.shaped(shares @ self.shaped(value.flat, others, dim), heads, count, dim)
        return graph.reduce(mixed * own, "sum", 0)
