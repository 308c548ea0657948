"""Activations, dropout and norms."""

import numpy as np

from ..._base.arguments import one_of, positive, real, signed
from ..onnx_nodes import Onnx
from ..tensor import Tensor
from .base import Builder, Name, layer_type

FUNCTIONS = ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "abs")
ACTIVATIONS = ("relu", "sigmoid", "tanh", "elu", "prelu", "dice", "none")


class Activations(Builder):
    def activation(self, x: Tensor, kind: str, *, name: Name = None) -> Tensor:
        """Applies `kind`: relu, sigmoid, tanh, elu, prelu, dice, exp, log, sqrt, abs or none."""
        one_of("the activation", kind, *dict.fromkeys(ACTIVATIONS + FUNCTIONS))
        if kind != "dice":
            return x if kind == "none" else self._layer(kind, [x], name)
        name = self._inner.fresh_name(kind, name)
        standard = self.batch_norm(x, eps=1e-8, affine=False, name=f"{name}_norm")
        return self._layer("dice", [x, standard], name)

    @staticmethod
    @layer_type(*FUNCTIONS, sets_range=True)
    def _function(net: Onnx, x: str) -> str:
        return net.op(net.layer["type"].title(), x)

    @staticmethod
    @layer_type("prelu", sets_range=True)
    def _prelu(net: Onnx, x: str) -> str:
        return net.op("PRelu", net.flat(x), net.own("alpha"))

    @staticmethod
    @layer_type("dice", sets_range=True)
    def _dice(net: Onnx, x: str, standard: str) -> str:
        alpha, gate = net.own("alpha"), net.op("Sigmoid", net.flat(standard))
        factor = net.op("Add", net.op("Mul", gate, 1 - alpha), alpha)
        return net.op("Mul", net.flat(x), factor)

    def elu(self, x: Tensor, alpha: float = 1.0, *, name: Name = None) -> Tensor:
        """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
        return self._layer("elu", [x], name, alpha=signed("alpha", alpha))

    @staticmethod
    @layer_type("elu", sets_range=True)
    def _elu(net: Onnx, x: str) -> str:
        return net.op("Elu", x, alpha=float(net.layer.get("alpha", 1)))

    def softmax(self, x: Tensor, *, name: Name = None) -> Tensor:
        """A softmax over the last dimension."""
        return self._layer("softmax", [x], name)

    @staticmethod
    @layer_type("softmax", sets_range=True)
    def _softmax(net: Onnx, x: str) -> str:
        return net.op("Softmax", x, axis=-1)

    def dropout(self, x: Tensor, rate: float, *, name: Name = None) -> Tensor:
        """In training, zeroes each value with the chance `rate`, and scales the others up."""
        rate = real("dropout", rate, below=1)
        return self._layer("dropout", [x], name, rate=rate) if rate else x

    @staticmethod
    @layer_type("dropout", keeps_range=True)
    def _dropout(_: Onnx, x: str) -> str:
        return x

    def batch_norm(
        self,
        x: Tensor,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        affine: bool = True,
        name: Name = None,
    ) -> Tensor:
        """Batch normalisation of each value of a row. A ragged tensor's rows are its batch."""
        settings = {"momentum": real("momentum", momentum), "eps": positive("eps", eps)}
        return self._layer("batch_norm", [x], name, **settings, affine=bool(affine))

    @staticmethod
    @layer_type("batch_norm")
    def _batch_norm(net: Onnx, x: str) -> str:
        scale = 1 / np.sqrt(net.own("variance") + net.layer["eps"])
        y = net.op("Sub", net.flat(x), net.own("mean"))
        if not net.layer["affine"]:
            return net.op("Mul", y, scale)
        return net.op("Add", net.op("Mul", y, scale * net.own("weight")), net.own("bias"))

    def layer_norm(self, x: Tensor, *, eps: float = 1e-5, name: Name = None) -> Tensor:
        """Layer normalisation over all values of a row."""
        return self._layer("layer_norm", [x], name, eps=positive("eps", eps))

    @staticmethod
    @layer_type("layer_norm")
    def _layer_norm(net: Onnx, x: str) -> str:
        own = net.own("weight")[0], net.own("bias")[0]
        return net.op("LayerNormalization", net.flat(x), *own, epsilon=float(net.layer["eps"]))

    def normalize(self, x: Tensor, *, eps: float = 1e-12, name: Name = None) -> Tensor:
        """Gives each row a length of 1: `x / sqrt(sum(x * x) + eps)`."""
        return self._layer("normalize", [x], name, eps=positive("eps", eps))

    @staticmethod
    @layer_type("normalize")
    def _normalize(net: Onnx, x: str) -> str:
        squares = net.op("Add", net.op("ReduceSumSquare", net.flat(x), [1]), net.layer["eps"])
        return net.op("Div", net.flat(x), net.op("Sqrt", squares))
