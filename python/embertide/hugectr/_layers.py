"""What a script adds to a model. Each holds its entry of HugeCTR's graph JSON."""

from collections.abc import Sequence
from typing import Any

from .._base.arguments import one_of, text, whole
from .._base.face import Face, inner
from ._enums import Embedding_t, Initializer_t, Layer_t
from ._optimizer import OptParams
from ._settings import check_member, refuse

Entry = dict[str, Any]

EMBEDDINGS = tuple(each.name for each in Embedding_t if each.name != "HybridSparseEmbedding")
_INITIALIZERS = {"weight_init_type": "weight_init", "bias_init_type": "bias_init"}
# Each supported layer's arguments with their defaults, and the member that holds them, if any.
_ARGUMENTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "InnerProduct": ("fc_param", {"num_output": 1, **dict.fromkeys(_INITIALIZERS)}),
    "FusedInnerProduct": ("fc_param", {"num_output": 1, **dict.fromkeys(_INITIALIZERS)}),
    "MultiCross": ("mc_param", {"num_layers": 0, **dict.fromkeys(_INITIALIZERS)}),
    "WeightMultiply": (None, {"weight_dims": [], "weight_init_type": None}),
    "Dropout": (None, {"dropout_rate": 0.5}),
    "Reshape": (None, {"leading_dim": 1, "time_step": 0}),
    "Concat": (None, {"axis": 1}),
    "ReduceSum": (None, {"axis": 1}),
    "Slice": (None, {"ranges": []}),
    "FmOrder2": (None, {"out_dim": 0}),
    **dict.fromkeys(["ReLU", "Add", "Interaction", "BinaryCrossEntropyLoss"], (None, {})),
}
LAYERS = tuple(_ARGUMENTS)


def names_of(value: str | Sequence[str]) -> list[str]:
    """The JSON has one name bare, and several as a list."""
    return [
        text("a tensor's name", each) for each in ([value] if isinstance(value, str) else value)
    ]


def as_member(names: Sequence[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else list(names)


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
    def __init__(
        self,
        label_dim: int = 1,
        label_name: str = "label",
        dense_dim: int = 0,
        dense_name: str = "dense",
        data_reader_sparse_param_array: Sequence[DataReaderSparseParam] = (),
        **options: Any,
    ) -> None:
        refuse("Input", options)
        self._inner = {
            "type": "Data",
            "label": {"top": text("label_name", label_name), "label_dim": label_dim},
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
        check_member("embedding_type", embedding_type, Embedding_t, *EMBEDDINGS)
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
        # An option that is switched off asks for nothing.
        refuse(
            f"a {layer_type.name} layer", [k for k, v in options.items() if v and k not in defaults]
        )
        values = {}
        for name, default in defaults.items():
            value = options.get(name, default)
            if name not in _INITIALIZERS:
                values[name.removeprefix("dropout_")] = value
            elif value is not None:
                check_member(name, value, Initializer_t)
                values |= {_INITIALIZERS[name]: value.name} if value.name != "Default" else {}
        self._inner = {
            "type": layer_type.name,
            "bottom": as_member(names_of(bottom_names)),
            "top": as_member(names_of(top_names)),
            **({group: values} if group else values),
        }


def check_entry(entry: Entry) -> None:
    """Refuses what a graph's file has, and `DenseLayer` would not have made."""
    kind = entry["type"]
    if kind == "Data" or kind in EMBEDDINGS:
        return
    refuse("a graph", [kind] * (kind not in LAYERS))
    group, defaults = _ARGUMENTS[kind]
    known = {_INITIALIZERS.get(name, name).removeprefix("dropout_") for name in defaults}
    given = {**entry, **(entry.get(group, {}) if group else {})}
    usual = {"position": "None", "activation": "Relu"} if kind == "FusedInnerProduct" else {}
    others = given.keys() - known - {"type", "name", "bottom", "top", group}
    refuse(f"a {kind} layer", [k for k in sorted(others) if given[k] and given[k] != usual.get(k)])
