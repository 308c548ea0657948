"""A method for each of the engine's layers. Each checks its shapes at once."""

import json
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .. import _core
from .._base.arguments import one_of, positive, real, signed, text, whole
from .._tables.initializers import Initializer
from .._tables.settings import as_json
from .tensor import Tensor

Name: TypeAlias = str | None

FUNCTIONS = ("relu", "sigmoid", "tanh", "elu", "exp", "log", "sqrt", "abs")
ACTIVATIONS = ("relu", "sigmoid", "tanh", "elu", "prelu", "dice", "none")
MAX_WIDTH = 2**24


class Layers:
    """A layer's `name` defaults to its type and a number. It settles the starting weights."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._layers: list[dict[str, Any]] = []
        self._weights: dict[str, int] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def _fresh_name(self, kind: str, name: Name) -> str:
        if name is None:
            names = (f"{kind}{i}" for i in range(len(self._tensors) + 1))
            return next(each for each in names if each not in self._tensors)
        if text("name", name) in self._tensors:
            raise ValueError(f"the name {name!r} is used twice")
        return name

    def _layer(self, kind: str, inputs: Sequence[Tensor], name: Name, /, **settings: Any) -> Tensor:
        name = self._fresh_name(kind, name)
        for each in inputs:
            if not isinstance(each, Tensor) or each.graph is not self:
                raise TypeError(f"layer {name!r} takes tensors of its own graph, not {each!r}")
        layer = {"type": kind, "name": name, "inputs": [each.name for each in inputs], **settings}
        try:
            shapes = [(each.ragged, list(each.dims)) for each in inputs]
            (ragged, dims), self._weights[name] = _core.describe_layer(json.dumps(layer), shapes)
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from None
        self._layers.append(layer)
        return self._tensors.setdefault(name, Tensor(self, name, tuple(dims), ragged))

    def linear(
        self,
        x: Tensor,
        units: int,
        activation: str = "none",
        *,
        bias: bool = True,
        initializer: Initializer | None = None,
        name: Name = None,
    ) -> Tensor:
        """It starts as PyTorch's does, or from `initializer` with a bias of zeros."""
        one_of("activation", activation, *ACTIVATIONS)
        fused = activation in ("relu", "sigmoid", "none")
        settings = {"units": whole("units", units, 1, MAX_WIDTH), "bias": bool(bias)}
        start = {} if initializer is None else {"initializer": as_json(initializer)}
        y = self._layer(
            "linear", [x], name, **settings, **start, activation=activation if fused else "none"
        )
        return y if fused else self.activation(y, activation, name=f"{y.name}_{activation}")

    def bias(self, x: Tensor, *, name: Name = None) -> Tensor:
        """Adds a learned number, at first 0, to each value of a row."""
        return self._layer("bias", [x], name)

    def activation(self, x: Tensor, kind: str, *, name: Name = None) -> Tensor:
        """relu, sigmoid, tanh, elu, prelu, dice, exp, log, sqrt, abs or none."""
        one_of("the activation", kind, *dict.fromkeys(ACTIVATIONS + FUNCTIONS))
        if kind != "dice":
            return x if kind == "none" else self._layer(kind, [x], name)
        name = self._fresh_name(kind, name)
        standard = self.batch_norm(x, eps=1e-8, affine=False, name=f"{name}_norm")
        return self._layer("dice", [x, standard], name)

    def elu(self, x: Tensor, alpha: float = 1.0, *, name: Name = None) -> Tensor:
        return self._layer("elu", [x], name, alpha=signed("alpha", alpha))

    def softmax(self, x: Tensor, *, name: Name = None) -> Tensor:
        """Over the last dimension."""
        return self._layer("softmax", [x], name)

    def dropout(self, x: Tensor, rate: float, *, name: Name = None) -> Tensor:
        rate = real("dropout", rate, below=1)
        return self._layer("dropout", [x], name, rate=rate) if rate else x

    def batch_norm(
        self,
        x: Tensor,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        affine: bool = True,
        name: Name = None,
    ) -> Tensor:
        """Of each value of a row. The rows of a ragged tensor are its batch."""
        settings = {"momentum": real("momentum", momentum), "eps": positive("eps", eps)}
        return self._layer("batch_norm", [x], name, **settings, affine=bool(affine))

    def layer_norm(self, x: Tensor, *, eps: float = 1e-5, name: Name = None) -> Tensor:
        """Over all values of a row."""
        return self._layer("layer_norm", [x], name, eps=positive("eps", eps))

    def affine(
        self, x: Tensor, scale: float = 1.0, shift: float = 0.0, *, name: Name = None
    ) -> Tensor:
        return self._layer(
            "affine", [x], name, scale=signed("scale", scale), shift=signed("shift", shift)
        )

    def add(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        """Here and in the next three, a dimension of 1 stretches, as does a row of one value."""
        return self._layer("add", [a, b], name)

    def subtract(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        return self._layer("subtract", [a, b], name)

    def multiply(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        return self._layer("multiply", [a, b], name)

    def divide(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        return self._layer("divide", [a, b], name)

    def multiply_add(self, a: Tensor, b: Tensor, c: Tensor, *, name: Name = None) -> Tensor:
        """`a * b + c` in one pass, for tensors of one shape."""
        return self._layer("multiply_add", [a, b, c], name)

    def reduce(
        self, x: Tensor, mode: Literal["sum", "mean", "max"], axis: int = -1, *, name: Name = None
    ) -> Tensor:
        """`axis` counts the dimensions of a row. It goes, unless it is the only one."""
        axis = whole("axis", axis, -len(x.dims))
        return self._layer("reduce", [x], name, mode=mode, axis=axis + len(x.dims) * (axis < 0))

    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        name: Name = None,
    ) -> Tensor:
        """A matrix product for each row."""
        return self._layer(
            "matmul", [a, b], name, transpose_a=bool(transpose_a), transpose_b=bool(transpose_b)
        )

    def concat(self, inputs: Sequence[Tensor], *, name: Name = None) -> Tensor:
        """Along the first dimension of a row."""
        return self._layer("concat", inputs, name)

    def slice(self, x: Tensor, begin: int, end: int, *, name: Name = None) -> Tensor:
        """Of the first dimension of a row."""
        return self._layer(
            "slice", [x], name, begin=whole("begin", begin, 0), end=whole("end", end)
        )

    def reshape(self, x: Tensor, dims: Sequence[int], *, name: Name = None) -> Tensor:
        """One of `dims` may be -1."""
        sizes = [whole("a dimension", size, -1, MAX_WIDTH) for size in dims]
        rest = x.width
        for size in sizes:
            rest //= max(size, 1)
        return self._layer("reshape", [x], name, dims=[max(rest, 1) if n < 0 else n for n in sizes])

    def cross(self, x: Tensor, layers: int, *, name: Name = None) -> Tensor:
        """DCN's cross network: `layers` times `x = x0 (x . w) + b + x`."""
        return self._layer("cross", [x], name, layers=whole("cross_layers", layers, 1, 64))

    def number_vectors(self, x: Tensor, dim: int, *, name: Name = None) -> Tensor:
        """A learned vector for each value, times that value: (batch, values, dim)."""
        return self._layer("number_vectors", [x], name, dim=whole("dim", dim, 1, MAX_WIDTH))

    def fm(self, x: Tensor, *, name: Name = None) -> Tensor:
        """From (batch, vectors, dim), the sum of the dot products of all pairs of vectors."""
        return self._layer("fm", [x], name)

    def dot_interaction(self, x: Tensor, *, name: Name = None) -> Tensor:
        """From (batch, vectors, dim), the dot product of each pair: (1, 0), (2, 0), (2, 1)..."""
        return self._layer("dot_interaction", [x], name)

    def pool(
        self, x: Tensor, mode: Literal["sum", "mean"] = "mean", *, name: Name = None
    ) -> Tensor:
        """Joins each sample's rows of a ragged tensor."""
        return self._layer("pool", [x], name, mode=mode)

    def repeat(self, x: Tensor, along: Tensor, *, name: Name = None) -> Tensor:
        """Gives each row of the ragged tensor `along` its sample's row of `x`."""
        return self._layer("repeat", [along, x], name)

    def attention(
        self, scores: Tensor, values: Tensor, *, softmax: bool = True, name: Name = None
    ) -> Tensor:
        """Sums each sample's ragged `values`, weighted by their `scores` or the softmax of those.

        Lists of any length are masked exactly, since ragged tensors have no padding.
        """
        return self._layer("attention", [scores, values], name, softmax=bool(softmax))
