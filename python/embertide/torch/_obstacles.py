"""Why a PyTorch layer cannot be swapped for a table."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .._adaptors.code_scan import attribute_paths
from ._weight import METADATA

Layer = nn.Embedding | nn.EmbeddingBag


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
    return found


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
