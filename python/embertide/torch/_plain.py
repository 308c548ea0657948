"""From tables back to PyTorch's own layers."""

import copy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .._adaptors import contents
from ._lookup import Lookup
from ._parameter import TableParameter, table_parameters
from ._swapped import Swapped, restore
from ._table_layer import TableLayer, disconnect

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
    layers = [each for each in model.modules() if isinstance(each, TableLayer)]
    held = [(each, tables) for each in layers if (tables := table_parameters(each, recurse=False))]
    memo: dict[int, Any] = {}
    ids: dict[int, Tensor] = {}
    for layer, tables in held:
        for rows in tables:
            if id(rows) not in memo:
                ids[id(rows)], memo[id(rows)] = _copy_rows(rows)
        memo |= {id(each): None for each in vars(layer).values() if isinstance(each, Lookup)}
        if isinstance(layer, Swapped):
            memo[id(layer.weight)] = memo[id(tables[0])]
    plain = copy.deepcopy(model, memo)
    for layer, tables in held:
        if isinstance(layer, Swapped) and tables[0].whole is not None:
            restore(memo[id(layer)], memo[id(tables[0])])
        else:
            _map_ids(memo[id(layer)], [(ids[id(rows)], memo[id(rows)]) for rows in tables])
    return plain, {rows.table.name: ids[id(rows)] for _, tables in held for rows in tables}


def _copy_rows(rows: TableParameter) -> tuple[Tensor, nn.Parameter]:
    table = rows.table
    contents.check_room(table, len(table), table.dim)
    keys = contents.sorted_keys(table) if rows.whole is None else np.arange(rows.whole)
    values = torch.from_numpy(table.lookup(keys, train=False))
    if rows.whole is None:
        values = nn.functional.pad(values, (0, 0, 0, 1))
    return torch.from_numpy(keys), nn.Parameter(values.to(*rows.output_type), rows.requires_grad)


def _map_ids(layer: TableLayer, tables: list[tuple[Tensor, nn.Parameter]]) -> None:
    disconnect(layer)
    layer.plain = nn.ModuleList()
    for keys, weight in tables:
        embedding = nn.Embedding(len(weight), weight.shape[1], len(keys), device="meta")
        embedding.weight = weight
        # In a layer of ours the padding reads as zeros even if the table has a row for it.
        padding = None if isinstance(layer, Swapped) else layer.padding_idx
        layer.plain.append(nn.Sequential(IdMap(keys.to(weight.device), padding), embedding))
    layer.train(layer.training)
