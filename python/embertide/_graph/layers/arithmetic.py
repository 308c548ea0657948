"""Arithmetic, value by value."""

from collections.abc import Sequence

from ..._base.arguments import signed
from ..onnx_nodes import Onnx
from ..tensor import Tensor
from .base import Builder, Name, layer_type

_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}


class Arithmetic(Builder):
    def bias(self, x: Tensor, *, name: Name = None) -> Tensor:
        """Adds a learned number, at first 0, to each value of a row."""
        return self._layer("bias", [x], name)

    @staticmethod
    @layer_type("bias")
    def _bias(net: Onnx, x: str) -> str:
        return net.op("Add", net.flat(x), net.own("bias"))

    def affine(
        self, x: Tensor, scale: float = 1.0, shift: float = 0.0, *, name: Name = None
    ) -> Tensor:
        """`x * scale + shift`, for two fixed numbers."""
        return self._layer(
            "affine", [x], name, scale=signed("scale", scale), shift=signed("shift", shift)
        )

    @staticmethod
    @layer_type("affine", sets_range=True)
    def _affine(net: Onnx, x: str) -> str:
        return net.op("Add", net.op("Mul", x, float(net.layer["scale"])), float(net.layer["shift"]))

    def add(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        """`a + b`. A dimension of 1 is broadcast, and so is a row of one value."""
        return self._layer("add", [a, b], name)

    def subtract(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        """`a - b`, broadcast as in `add`."""
        return self._layer("subtract", [a, b], name)

    def multiply(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        """`a * b`, value by value, broadcast as in `add`."""
        return self._layer("multiply", [a, b], name)

    def divide(self, a: Tensor, b: Tensor, *, name: Name = None) -> Tensor:
        """`a / b`, value by value, broadcast as in `add`."""
        return self._layer("divide", [a, b], name)

    @staticmethod
    @layer_type(*_OPERATORS, keeps_range=True)
    def _operator(net: Onnx, *inputs: str) -> str:
        rank = max(len(net.tensors[x].dims) for x in inputs)
        of_one_rank = [
            x if len(net.tensors[x].dims) == rank else net.shaped(x, [1] * rank) for x in inputs
        ]
        return net.op(_OPERATORS[net.layer["type"]], *of_one_rank)

    def multiply_add(self, a: Tensor, b: Tensor, c: Tensor, *, name: Name = None) -> Tensor:
        """`a * b + c` in one pass, for tensors of one shape."""
        return self._layer("multiply_add", [a, b, c], name)

    @staticmethod
    @layer_type("multiply_add", keeps_range=True)
    def _multiply_add(net: Onnx, a: str, b: str, c: str) -> str:
        return net.op("Add", net.op("Mul", a, b), c)

    def ensemble(self, members: Sequence[Tensor], *, name: Name = None) -> Tensor:
        """The mean of tensors of one shape. In training each stands in for it, with its own loss.

        A graph can have one, and no layer with weights may follow it.
        """
        return self._layer("ensemble", members, name)

    @staticmethod
    @layer_type("ensemble", keeps_range=True)
    def _ensemble(net: Onnx, *members: str) -> str:
        return net.op("Mean", *members)
