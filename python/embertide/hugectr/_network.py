"""Each of HugeCTR's dense layers, from the layers of a graph."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._base.arguments import one_of, positive, signed, whole
from .._base.face import inner
from .._graph.graph import Graph
from .._graph.tensor import Tensor
from ._dense_files import Parameter
from ._layers import Entry
from ._rows import Rows, Value


class Network(Rows):
    """A layer's method takes its entry, with all settings as its own members, and its inputs."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.parameters: list[Parameter] = []  # in the order of HugeCTR's file
        self.norms: list[tuple[Tensor, str]] = []  # each Dice's input, and its batch norm

    def _keep(self, entry: Entry, role: str, name: str | None, **others: Any) -> None:
        self.parameters.append(Parameter(entry, role, name, **others))

    def _linear(self, entry: Entry, x: Value, units: int, relu: bool, bias: bool = True) -> Value:
        """Of the last axis. Without a `bias`, the file still has room for one."""
        graph, inputs = self.graph, x.shape[-1]
        if x.vectors == 1:
            y = graph.linear(x.flat, units, "relu" if relu else "none", bias=bias)
            weights, shift = y.name, y.name
        else:
            y = graph.project(self.shaped(x.flat, x.vectors, inputs), units)
            row = self.parameter(x.flat, units)
            weights, shift = y.name, row.name
            y = graph.activation(y + row if bias else y, "relu" if relu else "none")
        self._keep(entry, "weight", f"{weights}.weight", turned=x.vectors == 1, inputs=inputs)
        self._keep(entry, "bias", f"{shift}.bias" if bias else None, inputs=inputs, width=units)
        return self.value(y, (*x.shape[:-1], units))

    def inner_product(self, entry: Entry, x: Value) -> list[Value]:
        return [self._linear(entry, x, entry["num_output"], entry["rectified"])]

    def fused_inner_product(self, entry: Entry, x: Value) -> list[Value]:
        relu = _is_relu(entry.get("activation", "Relu"))
        return [self._linear(entry, x, entry["num_output"], relu)]

    def mlp(self, entry: Entry, x: Value) -> list[Value]:
        sizes = list(entry["num_outputs"])
        activations = entry.get("activations") or [entry.get("activation", "Relu")] * len(sizes)
        biases = entry.get("biases") or [entry.get("use_bias", True)] * len(sizes)
        if not 0 < len(sizes) == len(activations) == len(biases):
            raise ValueError("it needs num_outputs, and as many activations and biases or none")
        for units, activation, bias in zip(sizes, activations, biases, strict=True):
            x = self._linear(entry, x, units, _is_relu(activation), bool(bias))
        return [x]

    def relu(self, _: Entry, x: Value) -> list[Value]:
        made = {each["name"]: each for each in inner(self.graph).layers}.get(x.flat.name, {})
        done = made.get("activation") == "relu"
        return [x if done else Value(self.graph.activation(x.flat, "relu"), x.shape, x.fold)]

    def dice(self, entry: Entry, x: Value) -> list[Value]:
        graph, alpha = self.graph, signed("elu_alpha", entry["alpha"])
        standard = graph.batch_norm(_vector(x), eps=entry["eps"], affine=False)
        self.norms.append((x.flat, standard.name))
        gate = graph.affine(graph.activation(standard, "sigmoid"), 1 - alpha, alpha)
        return [Value(x.flat * gate, x.shape)]

    def softmax(self, _: Entry, x: Value) -> list[Value]:
        vectors = self.shaped(x.flat, x.vectors, x.shape[-1])
        return [self.value(self.graph.softmax(vectors), x.shape)]

    def layer_norm(self, entry: Entry, x: Value) -> list[Value]:
        gamma, beta = (self.parameter(x.flat, x.shape[-1]) for _ in range(2))
        self._keep(entry, "gamma", f"{gamma.name}.bias")
        self._keep(entry, "beta", f"{beta.name}.bias")
        standard = self.standardised(x, positive("eps", entry["eps"]))
        return [self.value(standard * gamma + beta, x.shape)]

    def multi_cross(self, entry: Entry, x: Value) -> list[Value]:
        graph, first, layers = self.graph, _vector(x), entry["num_layers"]
        if not (rank := whole("projection_dim", entry.get("projection_dim", 0), 0)):
            y = graph.cross(first, layers)
            for row in range(layers):
                self._keep(entry, "weight", f"{y.name}.weight", row=row, inputs=first.width)
                self._keep(entry, "bias", f"{y.name}.bias", row=row, inputs=first.width)
            return [Value(y, x.shape)]
        y = first
        for _ in range(whole("num_layers", layers, 1, 64)):
            wide = graph.linear(narrow := graph.linear(y, rank, bias=False), first.width)
            for each in (narrow, wide):
                self._keep(entry, "weight", f"{each.name}.weight", turned=True, inputs=first.width)
            self._keep(entry, "bias", f"{wide.name}.bias", inputs=first.width)
            y = graph.multiply_add(first, wide, y)
        return [Value(y, x.shape)]

    def weight_multiply(self, entry: Entry, x: Value) -> list[Value]:
        dims = list(entry["weight_dims"])
        if len(dims) != 2 or dims[0] != _vector(x).width:
            raise ValueError(f"weight_dims must be [{x.flat.width}, n], not {dims}")
        vectors = self.graph.number_vectors(x.flat, dims[1])
        self._keep(entry, "weight", f"{vectors.name}.weight")
        return [self.value(vectors, [vectors.width])]

    def dropout(self, entry: Entry, x: Value) -> list[Value]:
        return [Value(self.graph.dropout(x.flat, entry["rate"]), x.shape, x.fold)]

    def reshape(self, entry: Entry, x: Value) -> list[Value]:
        steps = whole("time_step", entry.get("time_step", 0), 0)
        shape = [*[steps] * bool(steps), whole("leading_dim", entry["leading_dim"])]
        if x.flat.width % math.prod(shape):
            what = "time_step x leading_dim" if steps else "leading_dim"
            raise ValueError(f"{what} must divide a sample's {x.flat.width} values")
        return [self.value(x.flat, shape)]

    def slice(self, entry: Entry, x: Value) -> list[Value]:
        width, outputs = x.shape[-1], []
        for begin, end in entry["ranges"]:
            if not 0 <= begin < end <= width:
                raise ValueError(f"the range ({begin}, {end}) is not within {width} values")
            part = x.flat, width, begin, end
            flat = self.side_by_side(x.vectors, [part]) if end - begin < width else x.flat
            outputs.append(Value(flat, (*x.shape[:-1], end - begin), x.fold))
        return outputs

    def concat(self, entry: Entry, *inputs: Value) -> list[Value]:
        first = inputs[0]
        axis = whole("axis", entry.get("axis", 1), 1, len(first.shape)) - 1
        if len({(x.fold, len(x.shape), x.shape[:axis], x.shape[axis + 1 :]) for x in inputs}) > 1:
            raise ValueError(f"it cannot join {_shown(inputs)} on axis {axis + 1}")
        rows = first.fold * math.prod(first.shape[:axis])
        parts = [(x.flat, x.flat.width // rows, 0, x.flat.width // rows) for x in inputs]
        shape = (*first.shape[:axis], sum(x.shape[axis] for x in inputs), *first.shape[axis + 1 :])
        return [Value(self.side_by_side(rows, parts), shape, first.fold)]

    def fused_reshape_concat(self, _: Entry, *inputs: Value) -> list[Value]:
        """It gives all slots but the last as rows, and then the last."""
        slots = inputs[0].shape[0]
        if slots < 2 or any((x.fold, x.shape[:-1]) != (1, (slots,)) for x in inputs):
            raise ValueError(f"it takes inputs of the same two or more slots, not {_shown(inputs)}")
        parts = [(x.flat, x.shape[1], 0, x.shape[1]) for x in inputs]
        last = [(x.flat, 0, x.flat.width - x.shape[1], x.flat.width) for x in inputs]
        both = self.side_by_side(slots - 1, parts), self.side_by_side(1, last)
        return [self.value(each, [both[1].width]) for each in both]

    def scale(self, entry: Entry, x: Value) -> list[Value]:
        """It repeats each value, or each row."""
        one_of("axis", axis := entry["axis"], 0, 1)
        if (factor := positive("factor", entry["factor"])) % 1 or len(x.shape) != 1:
            raise ValueError(f"it takes rows and a whole factor, not {x.shown} and {factor}")
        width, times = x.shape[0], whole("factor", int(factor), 1, 2**24)
        copies = self.repeated(x.flat, width if axis else 1, times)
        return [self.value(copies, [width if axis else width * times])]

    def reduce(self, entry: Entry, x: Value) -> list[Value]:
        axis = whole("axis", entry["axis"], 1, len(x.shape))
        rows = self.shaped(x.flat, *[x.fold] * (x.fold > 1), *x.shape)
        mode: Any = entry["type"].removeprefix("Reduce").lower()
        total = self.graph.reduce(rows, mode, axis - (x.fold == 1))
        return [self.value(total, (*x.shape[: axis - 1], 1, *x.shape[axis:]))]

    def combine(self, entry: Entry, *inputs: Value) -> list[Value]:
        if len({(x.shape, x.fold) for x in inputs}) > 1:
            raise ValueError(f"it takes inputs of one shape, not {_shown(inputs)}")
        kinds = {"Add": self.graph.add, "Sub": self.graph.subtract}
        method = kinds.get(entry["type"], self.graph.multiply)
        return [self.value(functools.reduce(method, [x.flat for x in inputs]), inputs[0].shape)]

    def matrix_multiply(self, _: Entry, a: Value, b: Value) -> list[Value]:
        if any((x.fold, len(x.shape)) != (1, 2) for x in (a, b)) or a.shape[1] != b.shape[0]:
            raise ValueError(f"it takes (batch, m, n) and (batch, n, k), not {_shown([a, b])}")
        product = self.shaped(a.flat, *a.shape) @ self.shaped(b.flat, *b.shape)
        return [self.value(product, product.dims)]

    def sequence_mask(self, entry: Entry, *lengths: Value) -> list[Value]:
        if any(x.flat.width != 1 for x in lengths):
            raise ValueError(f"it takes two lengths for each sample, not {_shown(lengths)}")
        names = "max_sequence_len_from", "max_sequence_len_to"
        rows, columns = (
            self.below(x.flat, whole(name, entry[name], 1, 4096))
            for x, name in zip(lengths, names, strict=True)
        )
        mask = self.shaped(rows, rows.width, 1) * self.shaped(columns, 1, columns.width)
        return [self.value(mask, (1, rows.width, columns.width))]

    def multi_head_attention(self, entry: Entry, *inputs: Value) -> list[Value]:
        heads = whole("num_attention_heads", entry["num_attention_heads"])
        count, others, dim = inputs[0].shape[0], inputs[1].shape[0], inputs[0].shape[-1]
        wanted = [(count, dim), (others, dim), (others, dim), (1, count, others)]
        if any((x.fold, x.shape) != (1, each) for x, each in zip(inputs, wanted, strict=False)):
            raise ValueError(f"it takes queries, keys, values and a mask, not {_shown(inputs)}")
        if dim % heads:
            raise ValueError(f"{heads} heads do not divide {dim} values")
        query, key, value, *mask = inputs
        mixed = self.attention(query, key, value, next(iter(mask), None), heads)
        return [self.value(mixed, query.shape)]

    def fm_order2(self, entry: Entry, x: Value) -> list[Value]:
        dim = whole("out_dim", entry["out_dim"])
        vectors = self.graph.reshape(_vector(x), [-1, dim])
        total, squares = (
            self.graph.reduce(each, "sum", 0) for each in (vectors, vectors * vectors)
        )
        return [Value(self.graph.affine(total * total - squares, 0.5), (dim,))]

    def interaction(self, _: Entry, own: Value, rows: Value) -> list[Value]:
        """It gives its first input, the products of all pairs, and a zero as padding."""
        graph, first = self.graph, _vector(own)
        if rows.fold > 1 or rows.shape[1:] != (first.width,):
            raise ValueError(f"it cannot pair {_shown([own, rows])}")
        vectors = graph.reshape(graph.concat([first, rows.flat]), [-1, first.width])
        zero = self.filled(first, 1)
        joined = graph.concat([first, graph.dot_interaction(vectors), zero])
        return [Value(joined, (joined.width,))]


def _shown(inputs: Sequence[Value]) -> str:
    return " and ".join(x.shown for x in inputs)


def _is_relu(activation: str) -> bool:
    one_of("an activation", activation, "Relu", "None")
    return activation == "Relu"


def _vector(x: Value) -> Tensor:
    if x.shape != (x.flat.width,):
        raise ValueError(f"it takes a vector for each sample, not {x.shown}; reshape that")
    return x.flat


ANY = 30_000
# With the least and the most inputs.
METHODS: dict[str, tuple[Callable[..., list[Value]], int, int]] = {
    "Add": (Network.combine, 1, ANY),
    "Concat": (Network.concat, 1, ANY),
    "DotProduct": (Network.combine, 2, ANY),  # ElementwiseMultiply's earlier name
    "Dropout": (Network.dropout, 1, 1),
    "ElementwiseMultiply": (Network.combine, 2, ANY),
    "FmOrder2": (Network.fm_order2, 1, 1),
    "FusedInnerProduct": (Network.fused_inner_product, 1, 1),
    "FusedReshapeConcat": (Network.fused_reshape_concat, 1, ANY),
    "InnerProduct": (Network.inner_product, 1, 1),
    "Interaction": (Network.interaction, 2, 2),
    "LayerNorm": (Network.layer_norm, 1, 1),
    "MLP": (Network.mlp, 1, 1),
    "MatrixMultiply": (Network.matrix_multiply, 2, 2),
    "MultiCross": (Network.multi_cross, 1, 1),
    "MultiHeadAttention": (Network.multi_head_attention, 3, 4),
    "PReLU_Dice": (Network.dice, 1, 1),
    "ReLU": (Network.relu, 1, 1),
    "ReduceMean": (Network.reduce, 1, 1),
    "ReduceSum": (Network.reduce, 1, 1),
    "Reshape": (Network.reshape, 1, 1),
    "Scale": (Network.scale, 1, 1),
    "SequenceMask": (Network.sequence_mask, 2, 2),
    "Slice": (Network.slice, 1, 1),
    "Softmax": (Network.softmax, 1, 1),
    "Sub": (Network.combine, 2, 2),
    "WeightMultiply": (Network.weight_multiply, 1, 1),
}
