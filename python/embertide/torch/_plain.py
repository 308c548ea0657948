"""From tables back to PyTorch's own layers."""

import copy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .._adaptors import contents
from ._parameter import TableParameter
from ._swapped import restore
from ._table_layer import TableLayer

Model = TypeVar("Model", bound=nn.Module)


class IdMap(nn.Module):
    """Gives each id its place in the sorted `keys`, or their count if it is not among them."""

    keys: Tensor

    def __init__(self, keys: Tensor, padding: int | None) -> None:
        super().__init__()
        self.padding = padding
        self.register_buffer("keys", keys)

    def forward(self, ids: Tensor) -> Tensor:
        ids, count = ids.to(self.keys).contiguous(), self.keys.shape[0]
        if count == 0:
            return torch.zeros_like(ids)
        places = torch.searchsorted(self.keys, ids).clamp(max=count - 1)
        known = self.keys[places] == ids
        if self.padding is not None:
            known = known & (ids != self.padding)
        return torch.where(known, places, count)


def to_plain(model: Model) -> tuple[Model, dict[str, Tensor]]:
    """A copy of the model that has no table, and for each table the id of each row.

    A swapped layer becomes what it was. Any other takes the same ids as before, and maps them to
    the rows of an `nn.Embedding`, whose last row is the zeros that unknown ids get.
    """
    layers = [each for each in model.modules() if isinstance(each, TableLayer) and each._tables]
    memo: dict[int, Any] = {}
    ids: dict[int, Tensor] = {}
    for layer in layers:
        for rows in layer._tables:
            if id(rows) not in memo:
                ids[id(rows)], memo[id(rows)] = _copy_rows(rows)
        memo |= {id(layer._packed): None, id(layer._unpooled): None}
        if "_original" in vars(layer):
            memo[id(layer.weight)] = memo[id(layer._tables[0])]
    plain = copy.deepcopy(model, memo)
    for layer in layers:
        _cut_loose(memo[id(layer)], layer, [ids[id(rows)] for rows in layer._tables])
    return plain, {rows.table.name: ids[id(rows)] for each in layers for rows in each._tables}


def _copy_rows(rows: TableParameter) -> tuple[Tensor, nn.Parameter]:
    table = rows.table
    contents.check_room(table, len(table), table.dim)
    keys = contents.sorted_keys(table) if rows.whole is None else np.arange(rows.whole)
    values = torch.from_numpy(table.lookup(keys, train=False))
    if rows.whole is None:
        values = nn.functional.pad(values, (0, 0, 0, 1))
    return torch.from_numpy(keys), nn.Parameter(values.to(*rows.output_type), rows.requires_grad)


def _cut_loose(layer: Any, source: TableLayer, ids: list[Tensor]) -> None:
    weights, original = layer._tables, vars(layer).get("_original")
    if original and source._tables[0].whole is not None:
        restore(layer, weights[0])
        return
    layer._parameters.clear()
    layer._tables = []
    for name in ("_packed", "_unpooled", "_original"):
        vars(layer).pop(name, None)
    layer.plain = nn.ModuleList()
    for keys, weight in zip(ids, weights, strict=True):
        embedding = nn.Embedding(len(weight), weight.shape[1], len(keys), device="meta")
        embedding.weight = weight
        # In a layer of ours the padding reads as zeros even if the table has a row for it.
        id_map = IdMap(keys.to(weight.device), None if original else layer.padding_idx)
        layer.plain.append(nn.Sequential(id_map, embedding))
    layer.train(layer.training)
