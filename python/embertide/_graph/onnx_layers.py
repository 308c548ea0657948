"""Each of the engine's layers, in inference, as ONNX operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .graph import Graph

Layer = dict[str, Any]

UNARY = {name: name.title() for name in ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "abs")}
BINARY = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}


class Layers:
    """A value is the name of an ONNX tensor. A ragged one has a row for each id."""

    def __init__(self, graph: Graph, parameters: dict[str, NDArray[np.float32]]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.values: dict[str, str] = {}
        self._graph, self._parameters = graph, parameters
        self._samples: dict[str, str] = {}
        self._scope = ""

    def add(self, layer: Layer) -> None:
        self._scope, kind = layer["name"], layer["type"]
        inputs = [self.values[name] for name in layer["inputs"]]
        if kind in UNARY:
            y = self.op(UNARY[kind], *inputs)
        elif kind in BINARY:
            y = self.op(BINARY[kind], *self._of_one_rank(layer, inputs))
        else:
            y = getattr(self, f"_{kind}")(layer, *inputs)
        self.values[layer["name"]] = self.shaped(y, self._graph[layer["name"]].dims)

    def op(self, kind: str, *inputs: object, **attributes: Any) -> str:
        """An input that is not a value becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self._scope}/{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return output

    def shaped(self, x: str, dims: Sequence[int]) -> str:
        return self.op("Reshape", x, [-1, *dims])

    def cut(self, x: str, begin: int, end: int) -> str:
        return self.op("Slice", x, [begin], [end], [1])

    def _constant(self, value: object) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(
            numpy_helper.from_array(array, f"{self._scope}/{len(self.constants)}")
        )
        return str(self.constants[-1].name)

    def _own(self, layer: Layer, name: str) -> NDArray[np.float32]:
        return self._parameters[f"{layer['name']}.{name}"]

    def _flat(self, layer: Layer, x: str, place: int = 0) -> str:
        return self.shaped(x, [self._graph[layer["inputs"][place]].width])

    def _of_one_rank(self, layer: Layer, inputs: list[str]) -> list[str]:
        ranks = [len(self._graph[name].dims) for name in layer["inputs"]]
        return [
            x if rank == max(ranks) else self.shaped(x, [1] * max(ranks))
            for x, rank in zip(inputs, ranks, strict=True)
        ]

    def _linear(self, layer: Layer, x: str) -> str:
        bias = [self._own(layer, "bias")[0]] if layer["bias"] else []
        y = self.op("Gemm", x, self._own(layer, "weight"), *bias, transB=1)
        return self.op(UNARY[layer["activation"]], y) if layer["activation"] in UNARY else y

    def _bias(self, layer: Layer, x: str) -> str:
        return self.op("Add", self._flat(layer, x), self._own(layer, "bias"))

    def _affine(self, layer: Layer, x: str) -> str:
        return self.op("Add", self.op("Mul", x, float(layer["scale"])), float(layer["shift"]))

    def _elu(self, layer: Layer, x: str) -> str:
        return self.op("Elu", x, alpha=float(layer.get("alpha", 1)))

    def _prelu(self, layer: Layer, x: str) -> str:
        return self.op("PRelu", self._flat(layer, x), self._own(layer, "alpha"))

    def _dice(self, layer: Layer, x: str, standard: str) -> str:
        alpha, gate = self._own(layer, "alpha"), self.op("Sigmoid", self._flat(layer, standard))
        factor = self.op("Add", self.op("Mul", gate, 1 - alpha), alpha)
        return self.op("Mul", self._flat(layer, x), factor)

    def _softmax(self, _: Layer, x: str) -> str:
        return self.op("Softmax", x, axis=-1)

    def _dropout(self, _: Layer, x: str) -> str:
        return x

    _reshape = _dropout

    def _batch_norm(self, layer: Layer, x: str) -> str:
        scale = 1 / np.sqrt(self._own(layer, "variance") + layer["eps"])
        y = self.op("Sub", self._flat(layer, x), self._own(layer, "mean"))
        if not layer["affine"]:
            return self.op("Mul", y, scale)
        y = self.op("Mul", y, scale * self._own(layer, "weight"))
        return self.op("Add", y, self._own(layer, "bias"))

    def _layer_norm(self, layer: Layer, x: str) -> str:
        own = self._own(layer, "weight")[0], self._own(layer, "bias")[0]
        return self.op(
            "LayerNormalization", self._flat(layer, x), *own, epsilon=float(layer["eps"])
        )

    def _multiply_add(self, _: Layer, a: str, b: str, c: str) -> str:
        return self.op("Add", self.op("Mul", a, b), c)

    def _reduce(self, layer: Layer, x: str) -> str:
        return self.op(f"Reduce{layer['mode'].title()}", x, [layer["axis"] + 1])

    def _turned(self, x: str) -> str:
        return self.op("Transpose", x, perm=[0, 2, 1])

    def _matmul(self, layer: Layer, a: str, b: str) -> str:
        a = self._turned(a) if layer["transpose_a"] else a
        return self.op("MatMul", a, self._turned(b) if layer["transpose_b"] else b)

    def _concat(self, _: Layer, *inputs: str) -> str:
        return self.op("Concat", *inputs, axis=1)

    def _slice(self, layer: Layer, x: str) -> str:
        return self.cut(x, layer["begin"], layer["end"])

    def _cross(self, layer: Layer, first: str) -> str:
        x = first
        for weight, bias in zip(self._own(layer, "weight"), self._own(layer, "bias"), strict=True):
            crossed = self.op("Mul", first, self.op("MatMul", x, weight[:, None]))
            x = self.op("Add", self.op("Add", crossed, bias), x)
        return x

    def _number_vectors(self, layer: Layer, x: str) -> str:
        return self.op("Mul", self.op("Unsqueeze", x, [2]), self._own(layer, "weight"))

    def _fm(self, _: Layer, x: str) -> str:
        squares = [self.op("ReduceSumSquare", y, [1, 2]) for y in (self.op("ReduceSum", x, [1]), x)]
        return self.op("Mul", self.op("Sub", *squares), 0.5)

    def _dot_interaction(self, layer: Layer, x: str) -> str:
        count = self._graph[layer["inputs"][0]].dims[0]
        products = self.shaped(self.op("MatMul", x, self._turned(x)), [count * count])
        rows, columns = np.tril_indices(count, -1)
        return self.op("Gather", products, rows * count + columns, axis=1)

    def _lengths(self, layer: Layer) -> str:
        return f"{self._graph[layer['inputs'][0]].ragged}.lengths"

    def _samples_of(self, layer: Layer) -> str:
        """Each ragged row's sample, which is the count of the lists that end before it."""
        if (lengths := self._lengths(layer)) not in self._samples:
            places = self.op("Expand", 0, self.op("Add", self.op("ReduceSum", lengths), 1))
            ones = self.op("Expand", 1, self.op("Shape", lengths))
            ends = self.op(
                "ScatterElements", places, self.op("CumSum", lengths, 0), ones, reduction="add"
            )
            self._samples[lengths] = self.op("Slice", self.op("CumSum", ends, 0), [0], [-1])
        return self._samples[lengths]

    def _by_sample(self, layer: Layer, x: str, reduction: str = "add", start: float = 0.0) -> str:
        shape = self.op("Shape", self._lengths(layer)), self.op("Shape", x, start=1)
        totals = self.op("Expand", start, self.op("Concat", *shape, axis=0))
        places = self.op(
            "Expand", self.op("Unsqueeze", self._samples_of(layer), [1]), self.op("Shape", x)
        )
        return self.op("ScatterElements", totals, places, x, reduction=reduction)

    def _pool(self, layer: Layer, x: str) -> str:
        sums = self._by_sample(layer, self._flat(layer, x))
        if layer["mode"] == "sum":
            return sums
        counts = self.op("Cast", self.op("Max", self._lengths(layer), 1), to=TensorProto.FLOAT)
        return self.op("Div", sums, self.shaped(counts, [1]))

    def _repeat(self, layer: Layer, _: str, x: str) -> str:
        return self.op("Gather", x, self._samples_of(layer))

    def _attention(self, layer: Layer, scores: str, values: str) -> str:
        scores = self._flat(layer, scores)
        if layer["softmax"]:
            largest = self._repeat(layer, "", self._by_sample(layer, scores, "max", -np.inf))
            powers = self.op("Exp", self.op("Sub", scores, largest))
            scores = self.op("Div", powers, self._repeat(layer, "", self._by_sample(layer, powers)))
        return self._by_sample(layer, self.op("Mul", scores, self._flat(layer, values, 1)))
