"""What a script adds to a model. Each holds its entry of HugeCTR's graph JSON."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from .._base.arguments import one_of, real, text, whole
from .._base.face import Face, inner
from . import _unused
from ._enums import Activation_t, Embedding_t, FcPosition_t, Initializer_t, Layer_t
from ._optimizer import OptParams
from ._settings import check_member, refuse

Entry = dict[str, Any]

EMBEDDINGS = tuple(each.name for each in Embedding_t)
LOOKUP = "EmbeddingLookup"  # of a collection
_STARTS = dict.fromkeys(["weight_init_type", "bias_init_type"])
_PRODUCT = {"num_output": 1, **_STARTS}
_MLP = dict.fromkeys(["num_output", "num_outputs", "act_type", "activations", "use_bias", "biases"])
_NORM = {"eps": 1e-5, "gamma_init_type": None, "beta_init_type": None}
_PLAIN = "ReLU Add Sub ElementwiseMultiply MatrixMultiply FusedReshapeConcat Interaction"
# Each supported layer's arguments with their defaults, and the member that holds them, if any. An
# entry lacks those that are None.
_ARGUMENTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "InnerProduct": ("fc_param", _PRODUCT),
    "FusedInnerProduct": ("fc_param", _PRODUCT | {"pos_type": None, "act_type": None}),
    "MLP": ("mlp_param", _MLP | _STARTS | {"num_outputs": []}),
    "MultiCross": ("mc_param", {"num_layers": 0, "projection_dim": None, **_STARTS}),
    "WeightMultiply": (None, {"weight_dims": [], "weight_init_type": None}),
    "LayerNorm": ("ln_param", _NORM),
    "PReLU_Dice": ("prelu_dice_param", {"elu_alpha": 1.0, "eps": 1e-5}),
    "Dropout": (None, {"dropout_rate": 0.5}),
    "Reshape": (None, {"leading_dim": 1, "time_step": 0}),
    "Scale": ("scale_param", {"axis": 1, "factor": 1.0}),
    "Slice": (None, {"ranges": []}),
    "FmOrder2": (None, {"out_dim": 0}),
    "SequenceMask": (None, {"max_sequence_len_from": 1, "max_sequence_len_to": 1}),
    # HugeCTR writes the last setting of these two, and does not read it.
    "MultiHeadAttention": (None, {"num_attention_heads": 1, "transpose_b": None}),
    "Softmax": (None, {"factor": None}),
    **dict.fromkeys(["Concat", "ReduceSum", "ReduceMean"], (None, {"axis": 1})),
    **dict.fromkeys([*_PLAIN.split(), "BinaryCrossEntropyLoss"], (None, {})),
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
        **options: Any,
    ) -> None:
        refuse("Input", options)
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
    """Without an `optimizer`, it takes the model's."""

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
        **options: Any,
    ) -> None:
        check_member("embedding_type", embedding_type, Embedding_t)
        self._unused = _unused.take(options, _unused.EMBEDDING)
        refuse("SparseEmbedding", options)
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
    def __init__(
        self,
        layer_type: Layer_t,
        bottom_names: Sequence[str],
        top_names: Sequence[str],
        **options: Any,
    ) -> None:
        check_member("layer_type", layer_type, Layer_t, *LAYERS)
        group, defaults = _ARGUMENTS[layer_type.name]
        self._unused = _unused.take(options, _unused.LAYER)
        # An option that is switched off asks for nothing.
        refuse(
            f"a {layer_type.name} layer", [k for k, v in options.items() if v and k not in defaults]
        )
        values = {
            _member(name): _as_json(name, value)
            for name, default in defaults.items()
            if (value := options.get(name, default)) not in (None, Initializer_t.Default)
        }
        beside = ("position", "activation") if layer_type.name == "FusedInnerProduct" else ()
        self._inner = {
            "type": layer_type.name,
            "bottom": as_member(names_of(bottom_names)),
            "top": as_member(names_of(top_names)),
            **{name: values.pop(name) for name in beside if name in values},
            **({group: values} if group else values),
        }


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
    (group, defaults), given = _ARGUMENTS[kind], settings_of(entry)
    others = given.keys() - map(_member, defaults) - {"type", "name", "bottom", "top", group}
    refuse(f"a {kind} layer", [name for name in sorted(others) if given[name]])
