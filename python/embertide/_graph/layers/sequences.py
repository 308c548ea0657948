"""Layers along each sample's rows of a ragged tensor, in their order."""

import math

from ..._base.arguments import real, whole
from ..onnx_nodes import FLOAT, Onnx
from ..tensor import Tensor
from .base import MAX_WIDTH, Builder, Name, layer_type


class Sequences(Builder):
    def position(self, along: Tensor, length: int, *, name: Name = None) -> Tensor:
        """For each row of `along`, a 1 at its place among `length` zeros. Later ones share one.

        A `linear` without a bias turns that into a learned vector for each place.
        """
        return self._layer("position", [along], name, length=whole("length", length, 1, MAX_WIDTH))

    @staticmethod
    @layer_type("position")
    def _position(net: Onnx, _: str) -> str:
        # onnxruntime 1.26 crashes in a OneHot of no rows.
        length = net.layer["length"]
        places = net.shaped(net.op("Min", net.places(), length - 1), [1])
        return net.op("Cast", net.op("Equal", places, range(length)), to=FLOAT)

    def running_mean(self, x: Tensor, decay: float = 1.0, *, name: Name = None) -> Tensor:
        """The mean of a sample's rows up to each. One that is k rows back weighs `decay ** k`."""
        return self._layer("running_mean", [x], name, decay=real("decay", decay, below=1 + 1e-12))

    @staticmethod
    @layer_type("running_mean")
    def _running_mean(net: Onnx, x: str) -> str:
        places = net.op("Cast", net.padded_places(), to=FLOAT)
        ages = net.op("Abs", net.op("Sub", net.shaped(places, [1]), places))
        weights = net.op("Trilu", net.op("Pow", float(net.layer["decay"]), ages), upper=0)
        shares = net.op("Div", weights, net.op("ReduceSum", weights, [1]))
        return net.unpadded(net.op("MatMul", shares, net.padded(net.flat(x))), net.tensors[x].width)

    def sequence_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        heads: int = 1,
        *,
        causal: bool = False,
        name: Name = None,
    ) -> Tensor:
        """`softmax(Q K' / sqrt(dim)) V` among a sample's ragged rows, for each head's part of them.

        If it is `causal`, a row sees only itself and those before it. There is no padding.
        """
        settings = {"heads": whole("heads", heads, 1, MAX_WIDTH), "causal": bool(causal)}
        return self._layer("sequence_attention", [query, key, value], name, **settings)

    @staticmethod
    @layer_type("sequence_attention")
    def _sequence_attention(net: Onnx, query: str, key: str, value: str) -> str:
        width, heads = net.tensors[query].width, net.layer["heads"]

        def by_head(x: str, *last: int) -> str:
            parts = net.op("Reshape", net.padded(x), [0, 0, heads, width // heads])
            return net.op("Transpose", parts, perm=[0, 2, *last])

        places = net.padded_places()
        if net.layer["causal"]:
            seen = net.op("LessOrEqual", places, net.shaped(places, [1]))
        else:
            seen = net.op("Less", places, net.shaped(net.lengths, [1, 1, 1]))
        scores = net.op("MatMul", by_head(query, 1, 3), by_head(key, 3, 1))
        scores = net.op("Where", seen, net.op("Mul", scores, math.sqrt(heads / width)), -1e30)
        mixed = net.op("MatMul", net.op("Softmax", scores, axis=-1), by_head(value, 1, 3))
        return net.unpadded(net.op("Transpose", mixed, perm=[0, 2, 1, 3]), width)
