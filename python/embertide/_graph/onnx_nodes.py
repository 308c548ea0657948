"""Collects ONNX operators as plain data, so that defining a layer does not need onnx."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tensor import Tensor

FLOAT = 1  # ONNX's number for the type


class Node(NamedTuple):
    kind: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


class Onnx:
    """A value is the name of an ONNX tensor. A ragged one has a row for each id."""

    def __init__(
        self, inputs: Sequence[Tensor], parameters: dict[str, NDArray[np.float32]]
    ) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self.layer: dict[str, Any] = {}  # the one that is being added
        self.values = {each.name: each.name for each in inputs}  # by their tensors' names
        self.tensors = {each.name: each for each in inputs}  # by their values
        self._parameters = parameters
        self._samples: dict[str, str] = {}

    def add(self, layer: dict[str, Any], form: Callable[..., str], made: Tensor) -> None:
        """The form's value needs the right numbers in each row, and is given its shape here."""
        self.layer = layer
        y = self.shaped(form(self, *(self.values[name] for name in layer["inputs"])), made.dims)
        self.values[made.name], self.tensors[y] = y, made

    def op(self, kind: str, *inputs: object, **attributes: Any) -> str:
        """An input that is not a value becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self.layer['name']}/{kind}{len(self.nodes)}"
        self.nodes.append(Node(kind, names, output, attributes))
        return output

    def _constant(self, value: object) -> str:
        array, name = np.asarray(value), f"{self.layer['name']}/{len(self.constants)}"
        self.constants[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        return name

    def own(self, name: str) -> NDArray[np.float32]:
        """A parameter of the layer, as a matrix."""
        return self._parameters[f"{self.layer['name']}.{name}"]

    def shaped(self, x: str, dims: Sequence[int]) -> str:
        return self.op("Reshape", x, [-1, *dims])

    def flat(self, x: str) -> str:
        """Of one of the layer's inputs."""
        return self.shaped(x, [self.tensors[x].width])

    def turned(self, x: str) -> str:
        """Transposes each row's matrix."""
        return self.op("Transpose", x, perm=[0, 2, 1])

    def cut(self, x: str, begin: int, end: int) -> str:
        return self.op("Slice", x, [begin], [end], [1])

    @property
    def lengths(self) -> str:
        """Each sample's count of rows in the layer's first input, which is ragged."""
        return f"{self.tensors[self.values[self.layer['inputs'][0]]].ragged}.lengths"

    def repeated(self, x: str) -> str:
        """Gives each of those rows its sample's row of `x`."""
        return self.op("Gather", x, self._samples_of_rows())

    def by_sample(self, x: str, reduction: str = "add", start: float = 0.0) -> str:
        """Joins each sample's rows of a flat, ragged value."""
        shape = self.op("Shape", self.lengths), self.op("Shape", x, start=1)
        totals = self.op("Expand", start, self.op("Concat", *shape, axis=0))
        places = self.op(
            "Expand", self.op("Unsqueeze", self._samples_of_rows(), [1]), self.op("Shape", x)
        )
        return self.op("ScatterElements", totals, places, x, reduction=reduction)

    def places(self) -> str:
        """Each of those rows' place in its sample."""
        rows = self.op("Range", 0, self.op("ReduceSum", self.lengths, keepdims=0), 1)
        return self.op("Sub", rows, self.repeated(self._starts()))

    def padded_places(self) -> str:
        """From 0 to the longest sample's last place, and at least one."""
        return self.op("Range", 0, self._longest(), 1)

    def padded(self, x: str) -> str:
        """A flat, ragged value as (batch, longest, width). The padding is finite."""
        rows = self.op("Add", self.shaped(self._starts(), [1]), self.padded_places())
        last = self.op("ReduceSum", self.lengths)
        return self.op("Gather", self.op("Pad", x, [0, 0, 1, 0]), self.op("Min", rows, last))

    def unpadded(self, x: str, width: int) -> str:
        starts = self.op("Mul", self._samples_of_rows(), self._longest())
        return self.op("Gather", self.shaped(x, [width]), self.op("Add", starts, self.places()))

    def _longest(self) -> str:
        return self.op("Max", self.op("ReduceMax", self.lengths, keepdims=0), 1)

    def _starts(self) -> str:
        return self.op("CumSum", self.lengths, 0, exclusive=1)

    def _samples_of_rows(self) -> str:
        """Each ragged row's sample is the count of the lists that end before it."""
        if (lengths := self.lengths) not in self._samples:
            places = self.op("Expand", 0, self.op("Add", self.op("ReduceSum", lengths), 1))
            ones = self.op("Expand", 1, self.op("Shape", lengths))
            ends = self.op(
                "ScatterElements", places, self.op("CumSum", lengths, 0), ones, reduction="add"
            )
            self._samples[lengths] = self.op("Slice", self.op("CumSum", ends, 0), [0], [-1])
        return self._samples[lengths]
