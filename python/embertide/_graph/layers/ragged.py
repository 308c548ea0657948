"""Layers between ragged tensors and those with a row for each sample."""

import math
from typing import Literal

from ..onnx_nodes import FLOAT, Onnx
from ..tensor import Tensor
from .base import Builder, Name, layer_type


class Ragged(Builder):
    def pool(
        self, x: Tensor, mode: Literal["sum", "mean", "last"] = "mean", *, name: Name = None
    ) -> Tensor:
        """Joins each sample's rows of a ragged tensor. A sample that has none gets zeros."""
        return self._layer("pool", [x], name, mode=mode)

    @staticmethod
    @layer_type("pool")
    def _pool(net: Onnx, x: str) -> str:
        if net.layer["mode"] == "last":
            ends = net.op("Mul", net.op("CumSum", net.lengths, 0), net.op("Min", net.lengths, 1))
            return net.op("Gather", net.op("Pad", net.flat(x), [1, 0, 0, 0]), ends)
        sums = net.by_sample(net.flat(x))
        if net.layer["mode"] == "sum":
            return sums
        counts = net.op("Cast", net.op("Max", net.lengths, 1), to=FLOAT)
        return net.op("Div", sums, net.shaped(counts, [1]))

    def repeat(self, x: Tensor, along: Tensor, *, name: Name = None) -> Tensor:
        """Gives each row of the ragged tensor `along` its sample's row of `x`."""
        return self._layer("repeat", [along, x], name)

    @staticmethod
    @layer_type("repeat")
    def _repeat(net: Onnx, _: str, x: str) -> str:
        return net.repeated(x)

    def attention(
        self, scores: Tensor, values: Tensor, *, softmax: bool = True, name: Name = None
    ) -> Tensor:
        """Sums each sample's ragged `values`, weighted by their `scores` or the softmax of those.

        Lists of any length are masked exactly, since ragged tensors have no padding.
        """
        return self._layer("attention", [scores, values], name, softmax=bool(softmax))

    @staticmethod
    @layer_type("attention")
    def _attention(net: Onnx, scores: str, values: str) -> str:
        scores = net.flat(scores)
        if net.layer["softmax"]:
            largest = net.repeated(net.by_sample(scores, "max", -math.inf))
            powers = net.op("Exp", net.op("Sub", scores, largest))
            scores = net.op("Div", powers, net.repeated(net.by_sample(powers)))
        return net.by_sample(net.op("Mul", scores, net.flat(values)))
