"""What `accelerate` turns PyTorch's layers into."""

import functools
from typing import Any

from torch import nn

from .._base.messages import note
from . import _layers
from ._mirror import Mirror
from ._table_layer import CONNECTED, TableLayer
from ._weight import SwappedWeight


class Swapped(TableLayer):
    """It takes what may be assigned to the original."""

    def __setattr__(self, name: str, value: Any) -> None:
        if "_original" not in vars(self):
            return super().__setattr__(name, value)
        if name == "weight":
            return self._take_weight(value)
        if name in ("max_norm", "scale_grad_by_freq") and value:
            raise ValueError(f"tables have no {name}; set it before accelerate")
        if name == "padding_idx" and value is not None:
            count = vars(self)["num_embeddings"]
            if not -count <= value < count:
                raise ValueError(f"padding_idx {value} is out of range for {count} rows")
            value %= count
        return super().__setattr__(name, value)

    def _take_weight(self, weight: object) -> None:
        if isinstance(weight, SwappedWeight):
            vars(self)["weight"] = weight
            pools = [self.mode] if isinstance(self, nn.EmbeddingBag) else []
            self._connect([weight.rows], pools, self.padding_idx, weight.count)
            return
        rows = self._tables[0]
        if isinstance(weight, nn.Parameter):
            # Whatever else holds the new weight or the old one must go on seeing it.
            restore(self, weight)
            note(
                "a layer was given a new weight, so it is PyTorch's own again, and has left table "
                "%r; to change a table's rows, use weight.data.copy_()",
                rows.table.name,
            )
        elif not (isinstance(weight, Mirror) and weight.source.rows is rows):  # as after +=
            raise TypeError(
                f"the weight of the layer with table {rows.table.name!r} must be an nn.Parameter, "
                f"not {type(weight).__name__}"
            )


class Embedding(Swapped, _layers.Embedding, nn.Embedding):
    pass


class EmbeddingBag(Swapped, _layers.EmbeddingBag, nn.EmbeddingBag):
    pass


@functools.cache
def _swapped_class(original: type[nn.Module]) -> type[nn.Module]:
    bag = issubclass(original, nn.EmbeddingBag)
    if original in (nn.Embedding, nn.EmbeddingBag):
        return EmbeddingBag if bag else Embedding
    # A subclass keeps its own methods.
    ours = _layers.EmbeddingBag if bag else _layers.Embedding
    return type(original.__name__, (Swapped, ours, original), {})


def swap(layer: Any) -> None:
    """In place, so that the layer keeps its hooks and attributes, and all references to it hold."""
    weight, original = layer.weight, (type(layer), layer.sparse)
    del layer.weight
    # DistributedDataParallel would wait for a sparse gradient.
    vars(layer).update(_original=original, sparse=False)
    layer.__class__ = _swapped_class(layer.__class__)
    layer.weight = weight


def restore(layer: Any, weight: nn.Parameter) -> None:
    """Undoes `swap`."""
    layer.__class__, layer.sparse = vars(layer).pop("_original")
    del layer.rows
    for name in (*CONNECTED, "weight"):
        vars(layer).pop(name, None)
    layer.weight = weight
