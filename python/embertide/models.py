"""Ready-made models, each a short graph.

`dim` is the width of the tables whose features do not give one. A hidden layer is linear, then
`batch_norm`, the `activation` and `dropout`. `options` are those of `embertide.Model`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, Unpack, cast

from ._base.arguments import text
from ._base.options import Choice, Commas, Real, Switch, Whole, Wholes
from ._data.formats.split import natural_order
from ._data.schema.schema import Schema
from ._graph import architectures, blocks
from ._graph.blocks import Tower
from ._graph.graph import Graph
from ._model.definition import ModelOptions, TableOptions
from ._model.model import Model
from ._tables.optimizers import FTRL, Adam
from ._tables.table import Dim

if TYPE_CHECKING:
    from ._graph.retrieval import Retrieval

__all__ = [
    "DCN",
    "DIN",
    "DLRM",
    "FM",
    "LR",
    "MLP",
    "PLE",
    "AutoInt",
    "DCNv2",
    "DeepFM",
    "Ensemble",
    "FinalMLP",
    "MMoE",
    "SASRec",
    "SharedBottom",
    "TwoTower",
    "WideDeep",
    "XDeepFM",
]

HIDDEN = (256, 128)
_WIDEST = 2**24


def _widths(help: str) -> Wholes:
    return Wholes(help, "N,N", most=_WIDEST)


class _Pairs(Commas):
    def parse(self, text: str) -> dict[str, str]:
        pairs = [part.partition(":") for part in text.split(",")]
        if not all(all(pair) for pair in pairs):
            raise ValueError(f"{text!r} is not of the form {self.metavar}")
        return {history: target for history, _, target in pairs}


@dataclass(frozen=True, repr=False, eq=False)
class _Names(Commas):
    metavar: str = "NAME,NAME"

    def check(self, name: str, value: Any) -> list[str]:
        names = value.split(",") if isinstance(value, str) else value
        if not isinstance(names, Sequence):
            raise TypeError(f"{name} must be a list of features' names, not {value!r}")
        return [text(name, each) for each in names]


_Hidden: TypeAlias = Annotated[Sequence[int], _widths("the hidden layers' widths")]
_Towers: TypeAlias = Annotated[Sequence[int], _widths("each label's layers")]
_CrossLayers: TypeAlias = Annotated[int, Whole("layers of the cross network", most=64)]
_Heads: TypeAlias = Annotated[int, Whole("the number of heads", most=1024)]


class _Options(ModelOptions, total=False):
    dropout: float
    batch_norm: bool
    activation: str


def _tower(options: _Options) -> Tower:
    """Takes its settings out of the options."""
    given = cast(dict[str, Any], options)
    return Tower(**{each.name: given.pop(each.name, each.default) for each in fields(Tower)})


class LR(Model, kind="lr", optimizer=FTRL()):
    """Logistic regression. Its optimizer defaults to FTRL."""

    def __init__(self, schema: Schema, **options: Unpack[ModelOptions]) -> None:
        graph = Graph(schema)
        self._build(graph.output(blocks.linear_terms(graph)), options)


class FM(Model, kind="fm"):
    """A factorisation machine (Rendle, 2010) of the sparse features, plus linear terms.

    Unless an optimizer or `tables` is given, the ids' linear terms learn by FTRL, as `LR`'s do.
    """

    def __init__(self, schema: Schema, dim: Dim = 16, **options: Unpack[ModelOptions]) -> None:
        graph = Graph(schema)
        pairs = blocks.pair_terms(graph, blocks.rows_and_numbers(graph, dim)[0], dim, "fm")
        if not any(map(options.get, ("optimizer", "table_optimizer", "tables"))):
            # At Adam's usual rate, one pass leaves the linear terms far short of their values.
            options["optimizer"], options["table_optimizer"] = Adam(1e-2), Adam()
            options["tables"] = {"*.wide": TableOptions(optimizer=FTRL())}
        self._build(graph.output(blocks.linear_terms(graph) + pairs), options)


class MLP(Model, kind="mlp"):
    """Hidden layers over all features."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        deep = _tower(options)(blocks.all_features(graph, dim), hidden)
        self._build(graph.output(blocks.logits(graph, deep)), options)


class WideDeep(Model, kind="wide_deep"):
    """Wide & Deep (Cheng et al., 2016): linear terms plus an MLP."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        deep = blocks.logits(graph, _tower(options)(blocks.all_features(graph, dim), hidden))
        self._build(graph.output(blocks.linear_terms(graph) + deep), options)


class DeepFM(Model, kind="deepfm"):
    """DeepFM (Guo et al., 2017): a factorisation machine plus an MLP, over the same rows."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        rows, numbers = blocks.rows_and_numbers(graph, dim)
        pairs = blocks.pair_terms(graph, rows, dim, "deepfm")
        deep = _tower(options)(graph.concat(rows + numbers, name="features"), hidden)
        self._build(
            graph.output(blocks.linear_terms(graph) + pairs + blocks.logits(graph, deep)), options
        )


class DCN(Model, kind="dcn"):
    """Deep & Cross Network (Wang et al., 2017): cross layers beside an MLP."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        cross_layers: _CrossLayers = 3,
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        x = blocks.all_features(graph, dim)
        both = [_tower(options)(x, hidden), graph.cross(x, cross_layers, name="cross")]
        self._build(graph.output(blocks.logits(graph, graph.concat(both, name="joined"))), options)


class DCNv2(Model, kind="dcn_v2"):
    """DCN V2 (Wang et al., 2021): `x = x0 * (W x + b) + x`, with W of full or of low `rank`.

    The MLP runs beside the cross layers if `structure` is "parallel", and after them if "stacked".
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        cross_layers: _CrossLayers = 2,
        structure: Annotated[
            Literal["parallel", "stacked"],
            Choice("whether the hidden layers run beside the cross network or after it"),
        ] = "parallel",
        rank: Annotated[
            int | None, Whole("the rank of a cross layer's matrix (default: full)", most=_WIDEST)
        ] = None,
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        x0 = blocks.all_features(graph, dim)
        x = architectures.matrix_crosses(graph, x0, cross_layers, rank)
        deep = _tower(options)(x if structure == "stacked" else x0, hidden)
        last = deep if structure == "stacked" else graph.concat([deep, x], name="joined")
        self._build(graph.output(blocks.logits(graph, last)), options)


class Ensemble(Model, kind="ensemble"):
    """For small, noisy data: the mean of two small models, each trained by a loss of its own.

    One is a DCN V2. The other has linear terms of the ids, and reads the numbers by an MLP.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = (64,),
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        x = blocks.all_features(graph, dim)
        both = [tower(x, hidden), architectures.matrix_crosses(graph, x, 1, rank=32)]
        deep = blocks.logits(graph, graph.concat(both, name="joined"))
        additive = architectures.additive_terms(graph, tower, hidden)
        self._build(graph.output(graph.ensemble([deep, additive], name="mean")), options)


class DLRM(Model, kind="dlrm"):
    """DLRM (Naumov et al., 2019).

    The `bottom` layers turn the dense features into one more row. The `hidden` layers read that,
    and the dot product of each pair of rows.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        bottom: Annotated[Sequence[int], _widths("the dense features' layers")] = (64,),
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        rows = [graph.embeddings(dim=dim, name="embeddings")]
        width = rows[0].width // len(schema.sparse)
        own = [tower(graph.dense(name="dense"), [*bottom, width], "bottom")] if schema.dense else []
        pairs = graph.dot_interaction(blocks.as_vectors(graph, own + rows, "dlrm"), name="pairs")
        top = tower(graph.concat([*own, pairs], name="features"), hidden)
        self._build(graph.output(blocks.logits(graph, top)), options)


class DIN(Model, kind="din"):
    """Deep Interest Network (Zhou et al., 2018): attention over histories of any length.

    `history` maps each list to its target, whose table it reads; by default they are found. A
    history's rows are summed, weighted by the `softmax` of the `attention` layers' scores, or
    without it by the scores themselves, as in the paper.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        history: Annotated[
            Mapping[str, str] | None,
            _Pairs(
                "a list of ids, and the id that attends to it (default: detected)", "LIST:TARGET"
            ),
        ] = None,
        attention: Annotated[Sequence[int], _widths("the layers that score a history")] = (64, 32),
        softmax: Annotated[bool, Switch("take the softmax of the attention scores")] = True,
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        pairs = dict(history or blocks.find_histories(graph))
        parts = []
        for i, name in enumerate(sorted(pairs, key=natural_order)):
            seen = graph.sequence(name, dim, table_of=pairs[name], name=f"history{i}")
            target = graph.repeat(graph.embeddings([pairs[name]], dim, name=f"target{i}"), seen)
            x = graph.concat([target, seen, target - seen, target * seen])
            x = Tower(activation="dice")(x, attention, f"attention{i}_hidden")
            scores = graph.linear(x, 1, bias=not softmax, name=f"attention{i}_score")
            parts.append(graph.attention(scores, seen, softmax=softmax, name=f"interest{i}"))
        others = sorted(set(schema.sparse) - set(pairs), key=natural_order)
        parts += [graph.embeddings(others, dim, name="embeddings")] if others else []
        parts += [graph.dense(name="dense")] if schema.dense else []
        deep = _tower(options)(graph.concat(parts, name="features"), hidden)
        self._build(graph.output(blocks.logits(graph, deep)), options)


class SharedBottom(Model, kind="shared_bottom"):
    """`hidden` layers that all labels share, then `towers` layers for each."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        towers: _Towers = (64,),
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        shared = tower(blocks.all_features(graph, dim), hidden)
        self._build(
            graph.output(blocks.task_towers(graph, [shared] * len(schema.labels), tower, towers)),
            options,
        )


class MMoE(Model, kind="mmoe"):
    """Multi-gate mixture of experts (Ma et al., 2018).

    Each of the `experts` has the `hidden` layers. Each label has a gate over them, and `towers`.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = (128, 64),
        *,
        experts: Annotated[int, Whole("experts that the labels share", most=1024)] = 4,
        towers: _Towers = (64,),
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        x, tasks = blocks.all_features(graph, dim), len(schema.labels)
        if not hidden:
            raise ValueError("mmoe's experts need a hidden layer")
        # The experts' first layers are one product, and so are the gates.
        firsts = tower(x, [experts * hidden[0]], "experts")
        outputs = [
            tower(each, hidden[1:], f"expert{i}_hidden")
            for i, each in enumerate(blocks.cut(firsts, experts))
        ]
        gates = graph.linear(x, tasks * experts, bias=False, name="gates")
        shares = graph.softmax(graph.reshape(gates, [tasks, experts]))
        mixed = graph.reshape(shares @ graph.reshape(graph.concat(outputs), [experts, -1]), [-1])
        self._build(
            graph.output(blocks.task_towers(graph, blocks.cut(mixed, tasks), tower, towers)),
            options,
        )


class PLE(Model, kind="ple"):
    """Progressive layered extraction (Tang et al., 2020). With one level it is that paper's CGC.

    Each of the `levels` has shared `experts`, and `task_experts` for each label, which all have the
    `hidden` layers. A label's gate mixes its own and the shared ones. Then come its `towers`.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = (128,),
        *,
        experts: Annotated[int, Whole("experts that the labels share", most=1024)] = 2,
        task_experts: Annotated[int, Whole("each label's own experts", most=1024)] = 1,
        levels: Annotated[int, Whole("levels of experts", most=64)] = 2,
        towers: _Towers = (64,),
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        x = blocks.all_features(graph, dim)
        mixed = architectures.layered_extraction(
            graph, x, tower, hidden, levels=levels, shared=experts, each=task_experts
        )
        self._build(graph.output(blocks.task_towers(graph, mixed, tower, towers)), options)


class XDeepFM(Model, kind="xdeepfm"):
    """xDeepFM (Lian et al., 2018): linear terms, a compressed interaction network and an MLP.

    `cin` has the count of feature maps in each of that network's layers.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        cin: Annotated[Sequence[int], _widths("each interaction layer's maps")] = (16, 16),
        **options: Unpack[_Options],
    ) -> None:
        graph = Graph(schema)
        x = architectures.field_vectors(graph, dim, "xdeepfm")
        deep = _tower(options)(graph.reshape(x, [-1]), hidden)
        both = graph.concat([deep, architectures.compressed_interactions(graph, x, cin)])
        self._build(graph.output(blocks.linear_terms(graph) + blocks.logits(graph, both)), options)


class AutoInt(Model, kind="autoint"):
    """AutoInt (Song et al., 2019): layers of self-attention among the features' vectors.

    With `hidden` layers beside them it is that paper's AutoInt+.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        attention_layers: Annotated[int, Whole("layers of self-attention", most=64)] = 3,
        heads: _Heads = 2,
        head_dim: Annotated[int, Whole("floats in each head", most=65536)] = 16,
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        x = architectures.field_vectors(graph, dim, "autoint")
        deep = [tower(graph.reshape(x, [-1]), hidden)] if hidden else []
        for i in range(attention_layers):
            x = architectures.interacting_layer(graph, x, heads, head_dim, f"attention{i}")
        both = graph.concat([*deep, graph.reshape(x, [-1])], name="joined")
        self._build(graph.output(blocks.logits(graph, both)), options)


class FinalMLP(Model, kind="final_mlp"):
    """FinalMLP (Mao et al., 2023): two MLPs over gated features, fused by bilinear `heads`.

    The streams have the `hidden` and the `second_hidden` layers. Each has a gate with the `gate`
    layers, which reads the features in `context` or `second_context`, or else a learned condition.
    """

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 16,
        hidden: _Hidden = HIDDEN,
        *,
        second_hidden: Annotated[Sequence[int], _widths("the second stream's layers")] = (128, 64),
        gate: Annotated[Sequence[int], _widths("the layers of each stream's gate")] = (32,),
        context: Annotated[Sequence[str] | None, _Names("the first gate's features")] = None,
        second_context: Annotated[
            Sequence[str] | None, _Names("the second gate's features")
        ] = None,
        heads: _Heads = 2,
        **options: Unpack[_Options],
    ) -> None:
        graph, tower = Graph(schema), _tower(options)
        if not hidden or not second_hidden:
            raise ValueError("each of final_mlp's streams needs a hidden layer")
        x = blocks.all_features(graph, dim)
        first = architectures.selected(graph, x, context or (), dim, gate, "gate")
        second = architectures.selected(graph, x, second_context or (), dim, gate, "second_gate")
        streams = tower(first, hidden), tower(second, second_hidden, "second_hidden")
        self._build(graph.output(architectures.bilinear_fusion(graph, *streams, heads)), options)


_Dropout: TypeAlias = Annotated[float, Real("the dropout rate after hidden layers", "P", below=1)]
_Temperature: TypeAlias = Annotated[
    float, Real("what divides the cosines before the softmax", least=1e-3)
]
_Negatives: TypeAlias = Annotated[
    int, Whole("items drawn for each batch, beside its own", least=0, most=2**20)
]


class TwoTower(Model, kind="two_tower", optimizer=Adam(lr=0.003)):
    """Recommends by the cosine of two vectors: a user's, from history, id and attributes, and an
    item's, from id and attributes. `schema` is that of `Events`."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 64,
        *,
        dropout: _Dropout = 0.3,
        temperature: _Temperature = 0.1,
        negatives: _Negatives = 1024,
        **options: Unpack[ModelOptions],
    ) -> None:
        parts = _retrieval(schema, dim)
        self._build(parts.finish(parts.two_tower(dropout), temperature, negatives), options)


class SASRec(Model, kind="sasrec", optimizer=Adam(lr=0.003)):
    """Recommends by causal self-attention over a user's history (Kang and McAuley, 2018).
    `schema` is that of `Events`."""

    def __init__(
        self,
        schema: Schema,
        dim: Dim = 64,
        *,
        attention_layers: Annotated[int, Whole("layers of self-attention", most=64)] = 1,
        heads: _Heads = 2,
        dropout: _Dropout = 0.3,
        temperature: _Temperature = 0.1,
        negatives: _Negatives = 1024,
        **options: Unpack[ModelOptions],
    ) -> None:
        parts = _retrieval(schema, dim)
        queries = parts.sasrec(attention_layers, heads, dropout)
        self._build(parts.finish(queries, temperature, negatives), options)


def _retrieval(schema: Schema, dim: int) -> "Retrieval":
    from ._graph.retrieval import Retrieval  # which loads Parquet and pyarrow's kernels

    return Retrieval(schema, dim)
