"""What a script adds to a model. Each holds its entry of HugeCTR's graph JSON."""

import inspect
from collections.abc import Sequence
from enum import Enum
from typing import Any

from .._base.arguments import one_of, real, text, whole
from .._base.face import Face, inner
from ._enums import Activation_t, Embedding_t, FcPosition_t, Initializer_t, Layer_t, Regularizer_t
from ._optimizer import OptParams
from ._settings import check_member, others_to, refuse, refuse_if_on
from ._unused import DenseLayerComputeConfig, DenseLayerSwitchs, HybridEmbeddingParam, given_names

Entry = dict[str, Any]

EMBEDDINGS = tuple(each.name for each in Embedding_t)
LOOKUP = "EmbeddingLookup"  # of a collection
_STARTS = "weight_init_type bias_init_type"
_PLAIN = "ReLU Add Sub ElementwiseMultiply DotProduct MatrixMultiply FusedReshapeConcat Interaction"
# For each supported layer: the member that holds its arguments, if any; those that its entry always
# has; and those that it has only if they are not the defaults.
_ARGUMENTS: dict[str, tuple[str | None, str, str]] = {
    "InnerProduct": ("fc_param", "num_output", _STARTS),
    "FusedInnerProduct": ("fc_param", "num_output", f"{_STARTS} pos_type act_type"),
    "MLP": (
        "mlp_param",
        "num_outputs",
        f"num_output act_type activations use_bias biases {_STARTS}",
    ),
    "MultiCross": ("mc_param", "num_layers", f"projection_dim {_STARTS}"),
    "WeightMultiply": (None, "weight_dims", "weight_init_type"),
    "LayerNorm": ("ln_param", "eps", "gamma_init_type beta_init_type"),
    "PReLU_Dice": ("prelu_dice_param", "elu_alpha eps", ""),
    "Dropout": (None, "dropout_rate", ""),
    "Reshape": (None, "leading_dim time_step", ""),
    "Scale": ("scale_param", "axis factor", ""),
    "Slice": (None, "ranges", ""),
    "FmOrder2": (None, "out_dim", ""),
    "SequenceMask": (None, "max_sequence_len_from max_sequence_len_to", ""),
    # HugeCTR writes the last setting of these two, and does not read it.
    "MultiHeadAttention": (None, "num_attention_heads", "transpose_b"),
    "Softmax": (None, "", "factor"),
    **dict.fromkeys(["Concat", "ReduceSum", "ReduceMean"], (None, "axis", "")),
    **dict.fromkeys([*_PLAIN.split(), "BinaryCrossEntropyLoss"], (None, "", "")),
}
LAYERS = tuple(_ARGUMENTS)
_MEMBERS = {"dropout_rate": "rate", "elu_alpha": "alpha"}
_MEMBERS |= {"pos_type": "position", "act_type": "activation"}
_ENUMS = {"pos_type": FcPosition_t, "act_type": Activation_t, "activations": Activation_t}


def names_of(value: str | Sequence[str]) -> list[str]:
    """The JSON has one name bare, and several as a list."""
    return [
        text("a tensor's name", each) for each in ([value] if isinstance(value, str) else value)
    ]


def as_member(names: Sequence[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else list(names)


def labels_of(data: Entry) -> list[str]:
    """An Input's."""
    names, dims = names_of(data["label"]["top"]), data["label"]["label_dim"]
    dims = [whole("label_dim", each) for each in (dims if isinstance(dims, list) else [dims])]
    refuse("Input", ["a label_dim above 1" for each in dims if each > 1])
    if not 0 < len(set(names)) == len(names) == len(dims):
        raise ValueError(f"an Input has {len(dims)} label_dims, so it needs as many distinct names")
    return names


def slots_of(data: Entry, name: str) -> range:
    """The places among an Input's slots of its sparse data of this name."""
    first = 0
    for each in data["sparse"]:
        if each["top"] == name:
            return range(first, first + each["slot_num"])
        first += each["slot_num"]
    raise ValueError(f"the Input has no sparse data named {name!r}")


def settings_of(entry: Entry) -> Entry:
    """A dense layer's entry, with those of its group as its own members."""
    group = _ARGUMENTS[entry["type"]][0]
    return {**entry, **(entry.get(group, {}) if group else {})}


class _Described(Face[Entry]):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the entry under another name."""
        vars(self).update({"_inner" if k == "_entry" else k: v for k, v in state.items()})


class DataReaderSparseParam(_Described):
    def __init__(
        self, top_name: str, nnz_per_slot: int | Sequence[int], is_fixed_length: bool, slot_num: int
    ) -> None:
        slots = whole("slot_num", slot_num, 1, 30_000)
        most = list(nnz_per_slot) if isinstance(nnz_per_slot, Sequence) else [nnz_per_slot] * slots
        if len(most) != slots:
            raise ValueError(f"nnz_per_slot has {len(most)} entries for {slots} slots")
        self._inner = {
            "top": text("top_name", top_name),
            "type": "DistributedSlot",
            "nnz_per_slot": [whole("nnz_per_slot", each) for each in most],
            "is_fixed_length": bool(is_fixed_length),
            "slot_num": slots,
        }


class Input(_Described):
    """Several labels take `label_dims` and `label_names`, and perhaps `label_weights`."""

    @others_to(refuse)
    def __init__(
        self,
        label_dim: int | Sequence[int] = 1,
        label_name: str | Sequence[str] = "label",
        dense_dim: int = 0,
        dense_name: str = "dense",
        data_reader_sparse_param_array: Sequence[DataReaderSparseParam] = (),
        *,
        label_dims: Sequence[int] | None = None,
        label_names: Sequence[str] | None = None,
        label_weights: Sequence[float] | None = None,
    ) -> None:
        dims = label_dims or label_dim
        dims = list(dims) if isinstance(dims, Sequence) else [dims]
        names = names_of(label_names or label_name)
        label: Entry = {"top": as_member(names), "label_dim": dims[0] if len(dims) == 1 else dims}
        if label_weights is not None:
            label["weights"] = [real("a label's weight", each) for each in label_weights]
        self._inner = {
            "type": "Data",
            "label": label,
            "dense": {"top": text("dense_name", dense_name), "dense_dim": dense_dim},
            "sparse": [inner(each) for each in data_reader_sparse_param_array],
        }


class SparseEmbedding(_Described):
    """Without an `optimizer`, it takes the model's. `hybrid_embedding_param` has no effect."""

    @others_to(refuse)
    def __init__(
        self,
        embedding_type: Embedding_t,
        workspace_size_per_gpu_in_mb: int = 0,
        embedding_vec_size: int = 0,
        combiner: str = "sum",
        sparse_embedding_name: str = "",
        bottom_name: str = "",
        slot_size_array: Sequence[int] = (),
        optimizer: OptParams | None = None,
        hybrid_embedding_param: HybridEmbeddingParam | None = None,
    ) -> None:
        check_member("embedding_type", embedding_type, Embedding_t)
        self._unused = given_names(hybrid_embedding_param=hybrid_embedding_param)
        one_of("combiner", combiner, "sum", "mean")
        settings = {
            "workspace_size_per_gpu_in_mb": whole("the workspace", workspace_size_per_gpu_in_mb, 0),
            "embedding_vec_size": whole("embedding_vec_size", embedding_vec_size, 1, 65536),
            "combiner": combiner,
        }
        sizes = [whole("a slot size", each, 0) for each in slot_size_array]
        self._inner = {
            "type": embedding_type.name,
            "bottom": text("bottom_name", bottom_name),
            "top": text("sparse_embedding_name", sparse_embedding_name),
            "sparse_embedding_hparam": settings | ({"slot_size_array": sizes} if sizes else {}),
            **({"optimizer": optimizer.to_json()} if optimizer else {}),
        }


class DenseLayer(_Described):
    """Each type reads its own arguments, and refuses any other that is not at its default.

    `dense_layer_switches` and `compute_config` have no effect.
    """

    @others_to(refuse_if_on)
    def __init__(
        self,
        layer_type: Layer_t,
        bottom_names: Sequence[str],
        top_names: Sequence[str],
        factor: float = 1.0,
        eps: float = 1e-5,
        gamma_init_type: Initializer_t = Initializer_t.Default,
        beta_init_type: Initializer_t = Initializer_t.Default,
        dropout_rate: float = 0.5,
        elu_alpha: float = 1.0,
        num_output: int = 1,
        weight_init_type: Initializer_t = Initializer_t.Default,
        bias_init_type: Initializer_t = Initializer_t.Default,
        num_layers: int = 0,
        leading_dim: int = 1,
        time_step: int = 0,
        batchsize: int = 1,
        SeqLength: int = 1,
        vector_size: int = 1,
        selected: bool = False,
        selected_slots: Sequence[int] = (),
        ranges: Sequence[Sequence[int]] = (),
        indices: Sequence[int] = (),
        weight_dims: Sequence[int] = (),
        out_dim: int = 0,
        axis: int = 1,
        *,
        projection_dim: int = 0,
        max_sequence_len_from: int = 1,
        max_sequence_len_to: int = 1,
        num_attention_heads: int = 1,
        transpose_b: bool = False,
        target_weight_vec: Sequence[float] = (),
        use_regularizer: bool = False,
        regularizer_type: Regularizer_t = Regularizer_t.L1,
        pos_type: FcPosition_t = FcPosition_t.Non,
        act_type: Activation_t = Activation_t.Relu,
        num_outputs: Sequence[int] = (),
        use_bias: bool = True,
        activations: Sequence[Activation_t] = (),
        biases: Sequence[bool] = (),
        dense_layer_switches: DenseLayerSwitchs | None = None,
        compute_config: DenseLayerComputeConfig | None = None,
    ) -> None:
        changed = _changed(dict(locals()))
        check_member("layer_type", layer_type, Layer_t, *LAYERS)
        self._unused = [n for n in ("dense_layer_switches", "compute_config") if changed.pop(n, 0)]
        group, written, others = _ARGUMENTS[layer_type.name]
        own = {name: changed.pop(name, _DEFAULTS[name]) for name in written.split()}
        own |= {name: changed.pop(name) for name in others.split() if name in changed}
        refuse_if_on(f"a {layer_type.name} layer", changed)
        values = {_member(name): _as_json(name, value) for name, value in own.items()}
        beside = ("position", "activation") if layer_type.name == "FusedInnerProduct" else ()
        self._inner = {
            "type": layer_type.name,
            "bottom": as_member(names_of(bottom_names)),
            "top": as_member(names_of(top_names)),
            **{name: values.pop(name) for name in beside if name in values},
            **({group: values} if group else values),
        }


_DEFAULTS = {
    name: each.default
    for name, each in inspect.signature(DenseLayer).parameters.items()
    if each.default is not each.empty
}


def _changed(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a `DenseLayer` that are neither empty nor their defaults."""
    return {n: arguments[n] for n, e in _DEFAULTS.items() if arguments[n] not in (None, e, [])}


def _member(argument: str) -> str:
    return _MEMBERS.get(argument, argument.removesuffix("_type"))


def _as_json(argument: str, value: Any) -> Any:
    kind: type[Enum] | None = Initializer_t if "_init" in argument else _ENUMS.get(argument)
    if kind is None:
        return value
    members = list(value) if argument == "activations" else [value]
    for each in members:
        check_member(argument, each, kind)
    names = [each.name.replace("Non", "None") for each in members]
    return names if argument == "activations" else names[0]


def check_entry(entry: Entry) -> None:
    """Refuses what a graph's file has, and `DenseLayer` would not have made."""
    kind = entry["type"]
    if kind in ("Data", LOOKUP, *EMBEDDINGS):
        return
    refuse("a graph", [kind] * (kind not in LAYERS))
    (group, *names), given = _ARGUMENTS[kind], settings_of(entry)
    known = {"type", "name", "bottom", "top", group, *map(_member, " ".join(names).split())}
    others = given.keys() - known
    refuse(f"a {kind} layer", [name for name in sorted(others) if given[name]])
