"""Why a PyTorch layer cannot be swapped for a table."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from .._adaptors.code_scan import attribute_paths
from ._weight import METADATA

Layer = nn.Embedding | nn.EmbeddingBag
_REGISTERS = ("_parameters", "_buffers")


def obstacles(model: nn.Module) -> dict[int, str]:
    """A reason for each weight that must stay, by its `id`."""
    found = {}
    for name, module in model.named_modules():
        for layer in _weight_users(module):
            found[id(layer.weight)] = f"{type(module).__name__} uses its weight directly"
        if isinstance(module, Layer):
            if reason := _own_obstacle(module):
                found[id(module.weight)] = reason
        else:
            shared = f"its weight is shared with {name or 'the model'!r}"
            found |= {id(each): shared for each in module.parameters(recurse=False)}
    return dict(_aliased(model)) | found


def _aliased(model: nn.Module) -> Iterator[tuple[int, str]]:
    """Weights whose memory another tensor shares, as after `a.weight.data = b.weight.data`."""
    by_storage = defaultdict(list)
    for name, module in model.named_modules():
        members = {key: value for key, value in vars(module).items() if key not in _REGISTERS}
        members.update(module.named_parameters(recurse=False))
        members.update(module.named_buffers(recurse=False))
        for member, value in members.items():
            for each in filter(_has_memory, tree_leaves(value)):
                full_name = f"{name}.{member}".lstrip(".")
                by_storage[each.untyped_storage().data_ptr()].append((full_name, each))
    for weight in (each.weight for each in model.modules() if isinstance(each, Layer)):
        sharing = by_storage[weight.untyped_storage().data_ptr()] if _has_memory(weight) else ()
        for name, other in sharing:
            (first, end), (other_first, other_end) = _bytes_of(weight), _bytes_of(other)
            if other is not weight and first < other_end and other_first < end:
                yield id(weight), f"its weight shares its memory with {name!r}"


def _has_memory(value: Any) -> bool:
    plain = type(value) in (torch.Tensor, nn.Parameter) and value.layout is torch.strided
    return plain and not value.is_meta and not value.is_nested and value.numel() > 0


def _bytes_of(tensor: torch.Tensor) -> tuple[int, int]:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def _own_obstacle(layer: Layer) -> str | None:
    if list(layer._parameters) != ["weight"] or layer._buffers or layer._modules:  # noqa: SLF001
        return "its weight is computed, or it has further parts"
    if type(layer).forward not in (nn.Embedding.forward, nn.EmbeddingBag.forward):
        return f"{type(layer).__name__} has a forward of its own"
    if "forward" in vars(layer) or type(layer.weight) is not nn.Parameter:
        return "another library has changed it"
    if layer.weight._backward_hooks or layer.weight._post_accumulate_grad_hooks:  # noqa: SLF001
        return "its weight has a hook"
    if layer.max_norm is not None or layer.scale_grad_by_freq:
        return "tables have no max_norm or scale_grad_by_freq"
    if layer.weight.dtype is not torch.float32:
        return f"tables hold float32, and it holds {layer.weight.dtype}"
    return None if 1 <= layer.embedding_dim <= 65536 else "a row holds from 1 to 65,536 values"


def _weight_users(module: nn.Module) -> Iterator[Layer]:
    """The layers whose values `forward`, or a method that it names, reads as `self.a.b.weight`.

    Other uses are found only as they happen, and then cost a lookup of every row.
    """
    for path in attribute_paths(type(module), "forward", "torch."):
        if "weight" in path and not METADATA & set(path):
            yield from _layer_at(module, path[: path.index("weight")])


def _layer_at(module: nn.Module, path: list[str]) -> list[Layer]:
    found: Any = module
    for name in path:
        found = found._modules.get(name) if isinstance(found, nn.Module) else None  # noqa: SLF001
    return [found] if path and isinstance(found, Layer) else []
