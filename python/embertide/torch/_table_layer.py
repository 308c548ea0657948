"""What the layers share: serving fields, following the module's device, and `state_dict`."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._adaptors import contents, retention
from .._adaptors.attachment import tables_aside
from .._adaptors.layers import check_one_store
from .._base.arguments import whole
from .._base.messages import note_once
from ._bags import Bags, pool_rows
from ._lookup import Lookup
from ._mirror import SavedRows, read_rows
from ._parameter import TableParameter

# What `_connect` gives a layer.
CONNECTED = ("_tables", "_table_of", "_pools", "_packed", "_unpooled", "_output_type", "plain")


def padding_of(value: int | None) -> int | None:
    return None if value is None else whole("padding_idx", value, -(2**63))


def _row_names(tables: int) -> list[str]:
    return [f"rows{i}" for i in range(tables)] if tables > 1 else ["rows"]


class TableLayer(nn.Module):
    """Its fields are those that `pools` names a pooling for, and then the unpooled ones."""

    # After to_plain, a module for each table, which maps ids to rows.
    plain: nn.ModuleList | None
    padding_idx: int | None
    _version = 2  # in 1, a `state_dict` lacked a subclass's own parameters and buffers

    def _connect(
        self,
        fields: Sequence[TableParameter],
        pools: Sequence[str],
        padding: int | None,
        bound: int | None = None,
    ) -> None:
        distinct = {id(each): each for each in fields}
        check_one_store(each.table for each in fields)
        self._tables = list(distinct.values())
        self._table_of = [list(distinct).index(id(each)) for each in fields]
        self._pools = list(pools)
        vars(self)["padding_idx"] = padding
        self._packed = Lookup(fields, pools, padding, bound)
        self._unpooled = Lookup(fields, [], padding, bound) if pools else self._packed
        self._output_type = fields[0].output_type
        self.plain = None
        for name, each in zip(_row_names(len(distinct)), self._tables, strict=True):
            self.register_parameter(name, each)

    def __setattr__(self, name: str, value: Any) -> None:
        connected = "_tables" in vars(self)
        if connected and name in ("padding_idx", "mode") and not self._tables:
            raise AttributeError(f"set {name} before to_plain, while the layer has its table")
        if connected and name == "padding_idx":
            self._reconnect(self._pools, padding_of(value))
        elif connected and self._would_ignore(name):
            raise AttributeError(
                f"the layer's rows are in a table, so it would not use {name}; set them with the "
                "table's assign(ids, rows)"
            )
        else:
            super().__setattr__(name, value)

    def _would_ignore(self, name: str) -> bool:
        """A subclass with a `forward` of its own may have a use for a weight."""
        if name == "weight":
            return type(self).forward.__module__.startswith("embertide.")
        return isinstance(self._parameters.get(name), TableParameter)

    def _reconnect(self, pools: Sequence[str], padding: int | None) -> None:
        self._connect(self._packed.parameters, pools, padding, self._packed.bound)

    def _serve(self, fields: Sequence[Tensor | Bags]) -> Sequence[Tensor]:
        """The pooled fields' rows side by side, if there are any, then each other field's."""
        ids = [each.ids if isinstance(each, Bags) else each for each in fields]
        bags = [
            each if isinstance(each, Bags) and i < len(self._pools) else None
            for i, each in enumerate(fields)
        ]
        weights = [None if each is None else each.weights for each in bags]
        learned = any(each is not None and each.requires_grad for each in weights)
        if self.plain is None and not learned and "max" not in self._pools:
            offsets = [None if each is None else each.offsets for each in bags]
            return self._placed(self._packed(ids, offsets, weights, self.training))
        rows = list(self._rows_of(ids))
        pooled = [
            each if bag is None else pool_rows(each, bag, pool, self.padding_idx)
            for each, bag, pool in zip(rows, bags, self._pools, strict=False)
        ]
        return [torch.cat(pooled, 1), *rows[len(pooled) :]] if pooled else rows

    def _rows_of(self, ids: list[Tensor]) -> Sequence[Tensor]:
        if self.plain is not None:
            return [
                self.plain[table](each) for table, each in zip(self._table_of, ids, strict=True)
            ]
        nothing = [None] * len(ids)
        return self._placed(self._unpooled(ids, nothing, nothing, self.training))

    def _placed(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        device, dtype = self._output_type
        if dtype is torch.float32 and device == self._packed.engine.device:
            return outputs
        return [each.to(device, dtype) for each in outputs]

    @contextlib.contextmanager
    def _without_rows(self, taken: Collection[str] = ()) -> Iterator[None]:
        """PyTorch's methods then see only what a subclass has added, but for the `taken` names."""
        hidden = {
            name: each
            for name, each in self._parameters.items()
            if isinstance(each, TableParameter) or name in taken
        }
        self._parameters.update(dict.fromkeys(hidden))
        try:
            yield
        finally:
            self._parameters.update(hidden)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for each in self._tables:
            each.follow(fn)
            self._output_type = each.output_type
        with self._without_rows():
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _taken_names(self) -> set[str]:
        """The parameters whose keys in a `state_dict` are a lone table's."""
        return self._parameters.keys() & contents.PARTS if len(self._prefixed("")) == 1 else set()

    def _prefixed(self, prefix: str) -> list[tuple[str, TableParameter]]:
        several = len(self._tables) > 1
        tables = [] if tables_aside.get() else self._tables
        return [(prefix + f"{each.table.name}." * several, each) for each in tables]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name in (taken := self._taken_names()):
            note_once(self, f"state_dict leaves out the layer's own {name}; give it another name")
        with self._without_rows(taken):
            super()._save_to_state_dict(destination, prefix, keep_vars)
        for start, each in self._prefixed(prefix):
            if each.whole is None:
                for name, array in contents.read_all(each.table).items():
                    destination[start + name] = torch.from_numpy(array)
            else:
                destination[start + "weight"] = SavedRows(each, partial(read_rows, each)).mirror()

    def _load_from_state_dict(  # type: ignore[no-untyped-def]
        self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
    ) -> None:
        missing = missing_keys if local_metadata.get("version", 1) > 1 else []
        unknown: list[str] = []
        with self._without_rows(self._taken_names()):
            super()._load_from_state_dict(
                state_dict, prefix, local_metadata, strict, missing, unknown, error_msgs
            )
        for start, each in self._prefixed(prefix):
            names = [
                name for name in (*contents.PARTS, *retention.PARTS) if start + name in state_dict
            ]
            unknown = [key for key in unknown if key not in {start + name for name in names}]
            # Without its keys, a weight would be taken for the rows of the ids from 0.
            needed = {"weight", "keys"} if {"state", "clock"} & set(names) else {"weight"}
            if absent := needed - set(names):
                missing_keys += [start + name for name in sorted(absent)]
                continue
            try:
                _load_table(each, {name: _as_array(state_dict[start + name]) for name in names})
            except ValueError as error:
                error_msgs.append(f"{start}weight: {error}")
        unexpected_keys += unknown


def disconnect(layer: TableLayer) -> None:
    """Takes its tables from a layer. The parameters that a subclass has added stay."""
    own = vars(layer)
    for name in _row_names(len(own["_tables"])):
        delattr(layer, name)
    own["_tables"] = []
    for name in ("_packed", "_unpooled", "_original"):
        own.pop(name, None)


def _as_array(tensor: Tensor) -> Any:
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()


def _load_table(parameter: TableParameter, saved: dict[str, Any]) -> None:
    contents.check_all(parameter.table, saved)
    count = parameter.whole
    if count is not None and (len(saved["weight"]) != count or "keys" in saved):
        raise ValueError(f"the layer needs a row for each of its {count} ids, in order")
    parameter.drop_gradients()
    contents.write_all(parameter.table, saved)
    parameter.revision += 1
    if "state" in saved:
        parameter.claim = None
