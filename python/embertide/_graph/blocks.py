"""Pieces that the ready-made models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from .._base.face import inner
from .._base.messages import note
from .._base.options import Choice, Real, Switch, check_fields
from .._data.formats.split import natural_order
from .._tables.initializers import Constant
from .graph import Graph
from .layers import ACTIVATIONS, graph_of
from .tensor import Tensor


@dataclass(frozen=True)
class Tower:
    """How each hidden layer is made: linear, batch norm, the activation, dropout."""

    dropout: Annotated[
        float, Real("the dropout rate after hidden layers", "P", below=1, section="model")
    ] = 0.0
    batch_norm: Annotated[bool, Switch("use batch normalisation in hidden layers")] = False
    activation: Annotated[str, Choice("the hidden layers' activation", choices=ACTIVATIONS)] = (
        "relu"
    )

    def __post_init__(self) -> None:
        check_fields(self)

    def __call__(self, x: Tensor, widths: Sequence[int], name: str = "hidden") -> Tensor:
        graph = graph_of(x)
        for i, units in enumerate(widths):
            if self.batch_norm:
                # The norm would take a bias out again.
                x = graph.linear(x, units, bias=False, name=f"{name}{i}")
                x = graph.batch_norm(x, name=f"{name}{i}_norm")
                x = graph.activation(x, self.activation, name=f"{name}{i}_{self.activation}")
            else:
                x = graph.linear(x, units, self.activation, name=f"{name}{i}")
            x = graph.dropout(x, self.dropout, name=f"{name}{i}_dropout")
        return x


def rows_and_numbers(graph: Graph, dim: int) -> tuple[list[Tensor], list[Tensor]]:
    """Each list is empty if the schema has no such feature."""
    rows = [graph.embeddings(dim=dim, name="embeddings")] if graph.schema.sparse else []
    return rows, [graph.dense(name="dense")] if graph.schema.dense else []


def all_features(graph: Graph, dim: int) -> Tensor:
    rows, numbers = rows_and_numbers(graph, dim)
    return graph.concat(rows + numbers, name="features")


def as_vectors(graph: Graph, rows: list[Tensor], model: str) -> Tensor:
    """From pooled rows side by side to (batch, features, dim)."""
    tables = inner(graph).tables
    dims = {table["dim"] for name, table in tables.items() if not name.endswith(".wide")}
    if len(dims) != 1:
        raise ValueError(f"{model} needs sparse features, all of one dim, but has {sorted(dims)}")
    return graph.reshape(graph.concat(rows, name="joined_rows"), [-1, dims.pop()], name="vectors")


def pair_terms(graph: Graph, rows: list[Tensor], dim: int, model: str) -> Tensor:
    """The dot products of all pairs of pooled rows, and of the ids within each weighted sum.

    Such a list, as libsvm has, is a sparse vector of features and not one feature.
    """
    total = graph.fm(as_vectors(graph, rows, model))
    weighted = [
        name
        for name, each in inner(graph).sparse.items()
        if "weights" in each and each.get("is_list") and each.get("pool", "sum") == "sum"
    ]
    for i, name in enumerate(sorted(weighted, key=natural_order)):
        terms = graph.sequence(name, dim, weighted=True, name=f"terms{i}")
        whole = graph.pool(terms, "sum")
        twice = graph.reduce(whole * whole - graph.pool(terms * terms, "sum"), "sum", 0)
        total += graph.affine(twice, 0.5)
    return total


def id_terms(graph: Graph) -> Tensor:
    """The sum of a weight for each key, which starts at zero."""
    width, zero = graph.output_width, Constant(0)
    rows = graph.embeddings(dim=width, own_tables="wide", initializer=zero, name="wide_rows")
    return graph.reduce(graph.reshape(rows, [-1, width]), "sum", 0, name="wide_sum")


def linear_terms(graph: Graph) -> Tensor:
    """A weight for each key and each dense value, and a bias. All start at zero."""
    width, zero = graph.output_width, Constant(0)
    terms = [id_terms(graph)] if graph.schema.sparse else []
    if not graph.schema.dense:
        return graph.bias(terms[0], name="wide")
    numbers = graph.linear(graph.dense(name="wide_numbers"), width, initializer=zero, name="wide")
    return terms[0] + numbers if terms else numbers


def cut(x: Tensor, parts: int) -> list[Tensor]:
    size = x.width // parts
    return [graph_of(x).slice(x, i * size, (i + 1) * size) for i in range(parts)]


def logits(graph: Graph, x: Tensor) -> Tensor:
    return graph.linear(x, graph.output_width, name="logit")


def task_towers(
    graph: Graph, inputs: Sequence[Tensor], tower: Tower, widths: Sequence[int]
) -> Tensor:
    """A tower and an output for each label."""
    outputs = [
        graph.linear(tower(x, widths, f"task{i}_hidden"), task.width, name=f"task{i}_logit")
        for i, (x, task) in enumerate(zip(inputs, inner(graph).tasks, strict=True))
    ]
    return graph.concat(outputs, name="logit")


def find_histories(graph: Graph) -> dict[str, str]:
    """Each list's target: a single id that shares its table, or else most of its keys."""
    sparse = inner(graph).sparse.values()
    tables = {each["name"]: each.get("table", each["name"]) for each in sparse}
    singles = [each["name"] for each in sparse if not each.get("is_list")]
    found = {}
    for each in filter(lambda feature: feature.get("is_list"), sparse):
        if sharing := [name for name in singles if tables[name] == tables[each["name"]]]:
            found[each["name"]] = sharing[0]
        elif "resembles" in each:
            found[each["name"]] = each["resembles"]
            note(
                "%r is taken for a history of %r, whose ids it shares",
                each["name"],
                each["resembles"],
            )
    if not found:
        raise ValueError(
            "din needs a list of ids and its target; name them, as in --history seen:item"
        )
    return found
