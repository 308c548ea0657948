"""Lists of ids, and their pooling by PyTorch's own operations."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Bags(NamedTuple):
    """A list of ids for each sample, made as `Bags(ids, offsets, weights=None)`.

    Sample i has `ids[offsets[i]:offsets[i + 1]]`. `weights` has one value for each id.
    """

    ids: Tensor
    offsets: Tensor
    weights: Tensor | None = None

    def padded(self, length: int | None = None, fill: int = 0) -> Tensor:
        """The ids as a matrix, by default as wide as the longest bag. Longer bags are cut."""
        starts, sizes = self.offsets[:-1, None], self.offsets.diff()[:, None]
        if length is None:
            length = int(sizes.max()) if len(sizes) else 0
        places = torch.arange(length, device=self.ids.device)
        return functional.pad(self.ids, (0, 1), value=fill)[
            torch.where(places < sizes, starts + places, len(self.ids))
        ]


def of_matrix(ids: Tensor, weights: Tensor | None = None) -> Bags:
    """A bag for each row."""
    if weights is not None and weights.shape != ids.shape:
        raise ValueError(f"weights must have the ids' shape, {ids.shape}, not {weights.shape}")
    offsets = torch.arange(ids.shape[0] + 1) * ids.shape[1]
    return Bags(ids.reshape(-1), offsets, None if weights is None else weights.reshape(-1))


def pool_rows(rows: Tensor, bags: Bags, mode: str, padding: int | None) -> Tensor:
    """From a row for each id, the same as the engine's pooling, or the maximum."""
    count = rows.shape[0]
    places = torch.arange(count, device=rows.device)
    if padding is not None:
        places = torch.where(bags.ids.to(rows.device) == padding, count, places)

    def reduce(values: Tensor, how: str = "sum") -> Tensor:
        return functional.embedding_bag(
            places,
            functional.pad(values, (0, 0, 0, 1)),
            bags.offsets.to(places),
            mode=how,
            include_last_offset=True,
            padding_idx=count,
        )

    if mode == "max":
        return reduce(rows, mode)
    weights = rows.new_ones(count, 1) if bags.weights is None else bags.weights.to(rows)[:, None]
    total = reduce(rows * weights)
    if mode == "sum":
        return total
    size = reduce(weights if mode == "mean" else weights.square())
    empty = size == 0
    size = size.masked_fill(empty, 1)
    return (total / (size if mode == "mean" else size.sqrt())).masked_fill(empty, 0)
