"""Layers over the vectors of a row, such as one for each feature, which share their weights."""

import math

from ..._base.arguments import positive, whole
from ..onnx_nodes import Onnx
from ..tensor import Tensor
from .base import MAX_WIDTH, Builder, Name, layer_type


class Vectors(Builder):
    def project(self, x: Tensor, units: int, *, name: Name = None) -> Tensor:
        """From (batch, vectors, dim) to (batch, vectors, units), by one matrix and no bias."""
        return self._layer("project", [x], name, units=whole("units", units, 1, MAX_WIDTH))

    @staticmethod
    @layer_type("project")
    def _project(net: Onnx, x: str) -> str:
        return net.op("MatMul", x, net.own("weight"))

    def self_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        heads: int = 1,
        *,
        scale: float | None = None,
        name: Name = None,
    ) -> Tensor:
        """`softmax(scale Q K') V` for each head's part of three tensors of (batch, vectors, dim).

        `scale` defaults to one over the root of a head's dim.
        """
        heads = whole("heads", heads, 1, MAX_WIDTH)
        if scale is None:
            scale = math.sqrt(heads / query.dims[-1]) if self._inner.owns(query) else 1
        return self._layer(
            "self_attention", [query, key, value], name, heads=heads, scale=positive("scale", scale)
        )

    @staticmethod
    @layer_type("self_attention")
    def _self_attention(net: Onnx, query: str, key: str, value: str) -> str:
        (vectors, dim), heads = net.tensors[query].dims, net.layer["heads"]

        def by_head(x: str, *last: int) -> str:
            parts = net.shaped(x, [vectors, heads, dim // heads])
            return net.op("Transpose", parts, perm=[0, 2, *last])

        scores = net.op("MatMul", by_head(query, 1, 3), by_head(key, 3, 1))
        shares = net.op("Softmax", net.op("Mul", scores, float(net.layer["scale"])), axis=-1)
        mixed = net.op("MatMul", shares, by_head(value, 1, 3))
        return net.op("Transpose", mixed, perm=[0, 2, 1, 3])

    def compressed_interaction(
        self, a: Tensor, b: Tensor, units: int, *, name: Name = None
    ) -> Tensor:
        """A layer of xDeepFM's CIN: `units` weighted sums of `a[i] * b[j]` over all i and j."""
        return self._layer(
            "compressed_interaction", [a, b], name, units=whole("units", units, 1, MAX_WIDTH)
        )

    @staticmethod
    @layer_type("compressed_interaction")
    def _compressed_interaction(net: Onnx, a: str, b: str) -> str:
        weight, dim = net.own("weight"), net.tensors[a].dims[1]
        pairs = net.op("Mul", net.op("Unsqueeze", a, [2]), net.op("Unsqueeze", b, [1]))
        # As one plain product, since onnxruntime 1.26 cannot broadcast a factor to no rows.
        columns = net.shaped(net.turned(net.shaped(pairs, [len(weight), dim])), [len(weight)])
        return net.turned(net.shaped(net.op("MatMul", columns, weight), [dim, weight.shape[1]]))
