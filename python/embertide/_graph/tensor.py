"""The value that a graph's input or layer makes."""

import math
from dataclasses import dataclass
from typing import Protocol


class _Operators(Protocol):
    """What a tensor asks of its graph."""

    def add(self, a: "Tensor", b: "Tensor", /) -> "Tensor": ...
    def subtract(self, a: "Tensor", b: "Tensor", /) -> "Tensor": ...
    def multiply(self, a: "Tensor", b: "Tensor", /) -> "Tensor": ...
    def divide(self, a: "Tensor", b: "Tensor", /) -> "Tensor": ...
    def matmul(self, a: "Tensor", b: "Tensor", /) -> "Tensor": ...
    def affine(self, x: "Tensor", scale: float = 1, shift: float = 0) -> "Tensor": ...


@dataclass(frozen=True, eq=False)
class Tensor:
    """It has a row for each sample, or if it is `ragged`, for each id of that feature's lists.

    `+`, `-`, `*`, `/` and `@` add layers to its graph.
    """

    graph: _Operators
    name: str
    dims: tuple[int, ...]
    """The shape of one row."""
    ragged: str = ""

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.dims)

    @property
    def shape(self) -> str:
        """The shape as text, such as "(batch, 26, 16)"."""
        rows = f"ragged {self.ragged}" if self.ragged else "batch"
        return f"({', '.join([rows, *map(str, self.dims)])})"

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.shape}>"

    def __add__(self, other: "Tensor | float") -> "Tensor":
        if isinstance(other, Tensor):
            return self.graph.add(self, other)
        return self.graph.affine(self, shift=other)

    def __mul__(self, other: "Tensor | float") -> "Tensor":
        if isinstance(other, Tensor):
            return self.graph.multiply(self, other)
        return self.graph.affine(self, scale=other)

    def __sub__(self, other: "Tensor | float") -> "Tensor":
        return self.graph.subtract(self, other) if isinstance(other, Tensor) else self + -other

    def __truediv__(self, other: "Tensor | float") -> "Tensor":
        return self.graph.divide(self, other) if isinstance(other, Tensor) else self * (1 / other)

    def __rsub__(self, other: float) -> "Tensor":
        return self.graph.affine(self, -1, other)

    def __neg__(self) -> "Tensor":
        return self * -1

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return self.graph.matmul(self, other)

    __radd__ = __add__
    __rmul__ = __mul__
