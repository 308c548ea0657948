"""Layers over tables. A table's rows change when the optimizer that holds the layer steps."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._adaptors.layers import Pools, field_pools, only_store
from .._base.arguments import one_of
from .._tables.store import Store
from .._tables.table import POOLS, Table
from ._bags import Bags, of_matrix
from ._loader import note_reader
from ._parameter import TableParameter, table_parameters
from ._table_layer import TableLayer, padding_of


class _SingleTable(TableLayer):
    @property
    def table(self) -> Table:
        return self._tables[0].table

    def extra_repr(self) -> str:
        return ", ".join([*(repr(each.table) for each in self._tables), *self._pools])


class Embedding(_SingleTable):
    """The row of each id, as `nn.Embedding` gives it. `padding_idx` gives zeros and has no row."""

    def __init__(self, table: Table, padding_idx: int | None = None) -> None:
        super().__init__()
        self._connect([TableParameter.of(table)], [], padding_of(padding_idx))
        self.embedding_dim = table.dim

    def forward(self, input: Tensor) -> Tensor:
        note_reader(input, self._tables)
        trains = self.training and self.plain is None and self._tables[0].requires_grad
        if trains and torch.is_grad_enabled() and not torch.compiler.is_compiling():
            return self._placed([self._packed.one(input)])[0]
        return self._serve([input])[0]


class EmbeddingBag(_SingleTable):
    """A row for each bag, as `nn.EmbeddingBag` gives it. `mode` is sum, mean, sqrtn or max.

    It also takes `Bags`, and weights in every mode but max.
    """

    def __init__(
        self,
        table: Table,
        mode: str = "mean",
        *,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        one_of("mode", mode, *POOLS, "max")
        self._connect([TableParameter.of(table)], [mode], padding_of(padding_idx))
        self.embedding_dim, self.mode = table.dim, mode
        self.include_last_offset = include_last_offset

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "mode" and vars(self).get("_tables") and [value] != self._pools:
            one_of("mode", value, *POOLS, "max")
            self._reconnect([value], self.padding_idx)
        super().__setattr__(name, value)

    def forward(
        self,
        input: Tensor | Bags,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
    ) -> Tensor:
        note_reader(input, self._tables)
        bags = self._bags(input, offsets, per_sample_weights)
        if bags.weights is not None and self.mode == "max":
            raise ValueError("mode 'max' takes no weights")
        return self._serve([bags])[0]

    def _bags(self, ids: Tensor | Bags, offsets: Tensor | None, weights: Tensor | None) -> Bags:
        if isinstance(ids, Bags):
            if offsets is not None:
                raise ValueError("Bags have their own offsets")
            return ids if weights is None else Bags(ids.ids, ids.offsets, weights)
        if ids.is_nested:
            jagged: Any = ids
            return Bags(
                ids.values(), jagged.offsets(), None if weights is None else weights.values()
            )
        if ids.dim() == 2 and offsets is None:
            return of_matrix(ids, weights)
        if ids.dim() != 1 or offsets is None or offsets.dim() != 1:
            raise ValueError("input must be a matrix without offsets, or flat with flat offsets")
        if not self.include_last_offset:
            offsets = nn.functional.pad(offsets, (0, 1), value=ids.shape[0])
        return Bags(ids, offsets, weights)


class FieldRows(Mapping[str, Tensor]):
    """What an `EmbeddingCollection` returns: a mapping from each field's name to its rows.

    `pooled` has the rows of all pooled fields side by side, in the order of the fields.
    """

    def __init__(
        self, pooled: Tensor, columns: dict[str, tuple[int, int]], sequences: dict[str, Tensor]
    ) -> None:
        self.pooled = pooled
        self._columns = columns
        self._sequences = sequences

    def __getitem__(self, name: str) -> Tensor:
        if name in self._sequences:
            return self._sequences[name]
        begin, end = self._columns[name]
        return self.pooled[:, begin:end]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._columns, *self._sequences])

    def __len__(self) -> int:
        return len(self._columns) + len(self._sequences)


class EmbeddingCollection(TableLayer):
    """Serves many fields in one call. `fields` maps each name to a table, all of one store.

    `pool` is sum, mean or sqrtn, or None to get a row for each id. It may also be a dict with such
    a choice for some fields, and the others then take the mean.
    """

    def __init__(
        self,
        fields: Mapping[str, Table],
        pool: Pools = "mean",
        *,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        pooled = {name: how for name, how in field_pools(fields, pool).items() if how}
        self.fields = tuple(fields)
        self._order = [*pooled, *(name for name in fields if name not in pooled)]
        parameters = [TableParameter.of(fields[name]) for name in self._order]
        self._connect(parameters, list(pooled.values()), padding_of(padding_idx))
        ends = itertools.accumulate((fields[name].dim for name in pooled), initial=0)
        self._columns = dict(zip(pooled, itertools.pairwise(ends), strict=True))
        self.pooled_dim = sum(fields[name].dim for name in pooled)

    def forward(self, ids: Mapping[str, Tensor | Bags] | Tensor) -> FieldRows:
        """A pooled field has an id for each sample, a matrix with a bag in each row, or `Bags`.

        In place of a mapping, one matrix may have a column for each field.
        """
        if isinstance(ids, Tensor):
            if ids.dim() != 2 or ids.shape[1] != len(self.fields):
                raise ValueError(f"ids must have {len(self.fields)} columns, not shape {ids.shape}")
            ids = dict(zip(self.fields, ids.t().contiguous().unbind(), strict=True))
        given = [self._field(i, name, ids[name]) for i, name in enumerate(self._order)]
        outputs = list(self._serve(given))
        pooled = outputs.pop(0) if self._columns else outputs[0].new_empty(0, 0)
        sequences = dict(zip(self._order[len(self._columns) :], outputs, strict=True))
        return FieldRows(pooled, self._columns, sequences)

    def _field(self, place: int, name: str, ids: Tensor | Bags) -> Tensor | Bags:
        note_reader(ids, self._packed.parameters[place : place + 1] if self._tables else [])
        if isinstance(ids, Bags) or name not in self._columns or ids.dim() == 1:
            return ids
        if ids.dim() != 2:
            raise ValueError(f"field {name!r} is pooled, so it cannot have shape {ids.shape}")
        return of_matrix(ids)

    def extra_repr(self) -> str:
        return f"{len(self.fields)} fields"


def store_of(model: nn.Module) -> Store:
    """The store that holds a model's tables. `accelerate` names each after its layer."""
    return only_store(each.table for each in table_parameters(model))
