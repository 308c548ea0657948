"""Products with weights, and between features."""

import numpy as np

from ..._base.arguments import one_of, whole
from ..._tables.initializers import Initializer
from ..._tables.settings import as_json
from ..onnx_nodes import Onnx
from ..tensor import Tensor
from .activations import ACTIVATIONS, Activations
from .base import MAX_WIDTH, Name, layer_type


class Products(Activations):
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
        """A fully connected layer.

        It starts as PyTorch's does, or from `initializer` with a bias of zeros.
        """
        one_of("activation", activation, *ACTIVATIONS)
        fused = activation in ("relu", "sigmoid", "none")
        settings = {"units": whole("units", units, 1, MAX_WIDTH), "bias": bool(bias)}
        start = {} if initializer is None else {"initializer": as_json(initializer)}
        y = self._layer(
            "linear", [x], name, **settings, **start, activation=activation if fused else "none"
        )
        return y if fused else self.activation(y, activation, name=f"{y.name}_{activation}")

    @staticmethod
    @layer_type("linear")
    def _linear(net: Onnx, x: str) -> str:
        bias = [net.own("bias")[0]] if net.layer["bias"] else []
        y = net.op("Gemm", x, net.own("weight"), *bias, transB=1)
        activation = net.layer["activation"]
        return y if activation == "none" else net.op(activation.title(), y)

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

    @staticmethod
    @layer_type("matmul")
    def _matmul(net: Onnx, a: str, b: str) -> str:
        a = net.turned(a) if net.layer["transpose_a"] else a
        return net.op("MatMul", a, net.turned(b) if net.layer["transpose_b"] else b)

    def cross(self, x: Tensor, layers: int, *, name: Name = None) -> Tensor:
        """DCN's cross network: `layers` times `x = x0 (x . w) + b + x`."""
        return self._layer("cross", [x], name, layers=whole("cross_layers", layers, 1, 64))

    @staticmethod
    @layer_type("cross")
    def _cross(net: Onnx, first: str) -> str:
        x = first
        for weight, bias in zip(net.own("weight"), net.own("bias"), strict=True):
            crossed = net.op("Mul", first, net.op("MatMul", x, weight[:, None]))
            x = net.op("Add", net.op("Add", crossed, bias), x)
        return x

    def number_vectors(self, x: Tensor, dim: int, *, name: Name = None) -> Tensor:
        """A learned vector for each value, times that value: (batch, values, dim)."""
        return self._layer("number_vectors", [x], name, dim=whole("dim", dim, 1, MAX_WIDTH))

    @staticmethod
    @layer_type("number_vectors")
    def _number_vectors(net: Onnx, x: str) -> str:
        return net.op("Mul", net.op("Unsqueeze", x, [2]), net.own("weight"))

    def fm(self, x: Tensor, *, name: Name = None) -> Tensor:
        """From (batch, vectors, dim), the sum of the dot products of all pairs of vectors."""
        return self._layer("fm", [x], name)

    @staticmethod
    @layer_type("fm")
    def _fm(net: Onnx, x: str) -> str:
        squares = [net.op("ReduceSumSquare", y, [1, 2]) for y in (net.op("ReduceSum", x, [1]), x)]
        return net.op("Mul", net.op("Sub", *squares), 0.5)

    def dot_interaction(self, x: Tensor, *, name: Name = None) -> Tensor:
        """From (batch, vectors, dim), the dot product of each pair: (1, 0), (2, 0), (2, 1)..."""
        return self._layer("dot_interaction", [x], name)

    @staticmethod
    @layer_type("dot_interaction")
    def _dot_interaction(net: Onnx, x: str) -> str:
        count = net.tensors[x].dims[0]
        products = net.shaped(net.op("MatMul", x, net.turned(x)), [count * count])
        rows, columns = np.tril_indices(count, -1)
        return net.op("Gather", products, rows * count + columns, axis=1)
