"""The parts of DCN V2, xDeepFM, AutoInt, FinalMLP and PLE as their papers define them, and ours."""

from collections.abc import Sequence

from .._base.face import inner
from .._base.messages import listed
from . import blocks
from .blocks import Tower
from .graph import Graph
from .parts import chosen
from .tensor import Tensor

# A linear term gets a whole row's work done by one weight, which must therefore move further.
LINEAR_GAIN = 4


def matrix_crosses(graph: Graph, first: Tensor, layers: int, rank: int | None) -> Tensor:
    x = first
    for i in range(layers):
        low = x if rank is None else graph.linear(x, rank, bias=False, name=f"cross{i}_low")
        x = graph.multiply_add(first, graph.linear(low, first.width, name=f"cross{i}"), x)
    return x


def additive_terms(graph: Graph, tower: Tower, widths: Sequence[int]) -> Tensor:
    """Logits in which no id meets another feature: a weight for each, and an MLP of the numbers."""
    ids = [blocks.id_terms(graph) * LINEAR_GAIN] if graph.schema.sparse else []
    if not graph.schema.dense:
        return graph.bias(ids[0], name="wide")
    x = graph.dense(name="wide_numbers")
    x = graph.concat([tower(x, widths, "wide_hidden"), x], name="wide_joined")
    return sum(ids, graph.linear(x, graph.output_width, name="wide"))


def field_vectors(graph: Graph, dim: int, model: str) -> Tensor:
    """(batch, features, dim): pooled rows, then a vector for each number, then for each vector."""
    parts, dense = [], inner(graph).dense
    if graph.schema.sparse:
        parts.append(
            blocks.as_vectors(graph, [graph.embeddings(dim=dim, name="embeddings")], model)
        )
        dim = parts[0].dims[1]
    names = chosen("dense", None, dense) if dense else []
    if single := [name for name in names if dense[name]["width"] == 1]:
        parts.append(graph.number_vectors(graph.dense(single, name="dense"), dim, name="numbers"))
    for i, name in enumerate(name for name in names if dense[name]["width"] > 1):
        x = graph.linear(graph.dense([name], name=f"dense{i}"), dim, bias=False, name=f"vector{i}")
        parts.append(graph.reshape(x, [1, dim]))
    return graph.concat(parts, name="fields")


def compressed_interactions(graph: Graph, first: Tensor, widths: Sequence[int]) -> Tensor:
    """The sum over each feature map of each of the CIN's layers."""
    if not widths:
        raise ValueError("xdeepfm needs a layer in cin")
    x, sums = first, []
    for i, units in enumerate(widths[:-1]):
        x = graph.compressed_interaction(x, first, units, name=f"cin{i}")
        sums.append(graph.reduce(x, "sum"))
    # Only the last maps' sums are read. Summing before the weights takes 1/dim of the work.
    pairs = graph.reshape(graph.matmul(x, first, transpose_b=True), [-1])
    sums.append(graph.linear(pairs, widths[-1], bias=False, name=f"cin{len(widths) - 1}"))
    return graph.concat(sums, name="cin")


def interacting_layer(graph: Graph, x: Tensor, heads: int, head_dim: int, name: str) -> Tensor:
    """AutoInt's scores are plain dot products, without the Transformer's scale."""
    query, key, value, residual = (
        graph.project(x, heads * head_dim, name=f"{name}_{part}")
        for part in ("query", "key", "value", "residual")
    )
    mixed = graph.self_attention(query, key, value, heads, scale=1, name=name)
    return graph.activation(mixed + residual, "relu")


def selected(
    graph: Graph, x: Tensor, context: Sequence[str], dim: int, widths: Sequence[int], name: str
) -> Tensor:
    """FinalMLP's feature selection: `x` times gates between 0 and 2."""
    parts = inner(graph)
    for each in set(context) - parts.sparse.keys() - parts.dense.keys():
        known = listed([*parts.sparse, *parts.dense])
        raise ValueError(f"there is no feature {each!r} for a gate to read; there are {known}")
    given = []
    if ids := [each for each in context if each in parts.sparse]:
        given.append(graph.embeddings(ids, dim, name=f"{name}_rows"))
    if numbers := [each for each in context if each in parts.dense]:
        given.append(graph.dense(numbers, name=f"{name}_numbers"))
    # Without a context the input is 1, so the first layer's weights are a learned condition.
    condition = graph.concat(given) if given else graph.affine(graph.slice(x, 0, 1), 0, 1)
    hidden = Tower()(condition, widths, f"{name}_hidden")
    return x * (graph.linear(hidden, x.width, "sigmoid", name=name) * 2)


def bilinear_fusion(graph: Graph, a: Tensor, b: Tensor, heads: int) -> Tensor:
    """FinalMLP's logits: linear terms of both streams, and `a' W b` within each head."""
    if a.width % heads or b.width % heads:
        raise ValueError(
            f"final_mlp's {heads} heads must divide the last widths of its streams, "
            f"{a.width} and {b.width}"
        )
    outputs, total = graph.output_width, blocks.logits(graph, graph.concat([a, b], name="streams"))
    for i, (x, y) in enumerate(zip(blocks.cut(a, heads), blocks.cut(b, heads), strict=True)):
        mapped = graph.linear(y, outputs * x.width, bias=False, name=f"bilinear{i}")
        terms = graph.reshape(mapped, [outputs, -1]) * graph.reshape(x, [1, -1])
        total += graph.reduce(terms, "sum")
    return total


def layered_extraction(
    graph: Graph,
    x: Tensor,
    tower: Tower,
    widths: Sequence[int],
    *,
    levels: int,
    shared: int,
    each: int,
) -> list[Tensor]:
    """What PLE's levels give each label: a mixture of its own experts and the `shared` ones."""
    if not widths:
        raise ValueError("ple's experts need a hidden layer")

    def experts(source: Tensor, count: int, name: str) -> list[Tensor]:
        return [tower(source, widths, f"{name}_expert{i}_hidden") for i in range(count)]

    common, tasks = x, [x] * len(graph.schema.labels)
    for level in range(levels):
        of_all = experts(common, shared, f"level{level}_shared")
        own = [experts(y, each, f"level{level}_task{k}") for k, y in enumerate(tasks)]
        tasks = [
            _mixture(graph, y, own[k] + of_all, f"level{level}_task{k}_gate")
            for k, y in enumerate(tasks)
        ]
        if level + 1 < levels:
            every = [expert for group in [*own, of_all] for expert in group]
            common = _mixture(graph, common, every, f"level{level}_shared_gate")
    return tasks


def _mixture(graph: Graph, selector: Tensor, experts: list[Tensor], name: str) -> Tensor:
    gate = graph.linear(selector, len(experts), bias=False, name=name)
    shares = graph.softmax(graph.reshape(gate, [1, -1]))
    return graph.reshape(shares @ graph.reshape(graph.concat(experts), [len(experts), -1]), [-1])
