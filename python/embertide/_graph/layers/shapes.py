"""Layers that join, cut, reshape and reduce rows."""

from collections.abc import Sequence
from typing import Literal

from ..._base.arguments import whole
from ..onnx_nodes import Onnx
from ..tensor import Tensor
from .base import MAX_WIDTH, Builder, Name, layer_type


class Shapes(Builder):
    def concat(self, inputs: Sequence[Tensor], *, name: Name = None) -> Tensor:
        """Joins tensors along the first dimension of a row."""
        return self._layer("concat", inputs, name)

    @staticmethod
    @layer_type("concat")
    def _concat(net: Onnx, *inputs: str) -> str:
        return net.op("Concat", *inputs, axis=1)

    def slice(self, x: Tensor, begin: int, end: int, *, name: Name = None) -> Tensor:
        """Takes `begin` up to `end` of the first dimension of a row."""
        return self._layer(
            "slice", [x], name, begin=whole("begin", begin, 0), end=whole("end", end)
        )

    @staticmethod
    @layer_type("slice", keeps_range=True)
    def _slice(net: Onnx, x: str) -> str:
        return net.cut(x, net.layer["begin"], net.layer["end"])

    def reshape(self, x: Tensor, dims: Sequence[int], *, name: Name = None) -> Tensor:
        """Gives each row the shape `dims`, of which one may be -1."""
        sizes = [whole("a dimension", size, -1, MAX_WIDTH) for size in dims]
        rest = x.width
        for size in sizes:
            rest //= max(size, 1)
        return self._layer("reshape", [x], name, dims=[max(rest, 1) if n < 0 else n for n in sizes])

    @staticmethod
    @layer_type("reshape", keeps_range=True)
    def _reshape(_: Onnx, x: str) -> str:
        return x

    def reduce(
        self, x: Tensor, mode: Literal["sum", "mean", "max"], axis: int = -1, *, name: Name = None
    ) -> Tensor:
        """Reduces one dimension of a row. That dimension goes, unless it is the only one."""
        axis = whole("axis", axis, -len(x.dims))
        return self._layer("reduce", [x], name, mode=mode, axis=axis + len(x.dims) * (axis < 0))

    @staticmethod
    @layer_type("reduce")
    def _reduce(net: Onnx, x: str) -> str:
        return net.op(f"Reduce{net.layer['mode'].title()}", x, [net.layer["axis"] + 1])
