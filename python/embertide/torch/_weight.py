"""What `accelerate` turns a layer's weight into."""

from typing import Any, NoReturn, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._adaptors import contents
from .._base.messages import note_once
from ._lookup import Lookup
from ._mirror import Gradients, Rows, read_rows
from ._parameter import TableParameter, call_plainly, name_of, writes

_SIZES = {"shape", "size", "dim", "ndim", "numel", "nelement", "__len__", "__hash__"}
_FORWARDED = {"device", "dtype", "layout", "is_cuda", "is_cpu", "is_meta", "is_sparse", "is_leaf"}
_FORWARDED |= {"requires_grad", "requires_grad_", "grad_fn", "is_floating_point"}
_FORWARDED |= {"element_size", "new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"}
METADATA = _SIZES | _FORWARDED | {"grad"}
_LOOKUPS = (nn.functional.embedding, nn.functional.embedding_bag)


class SwappedWeight(nn.Parameter):
    """A swapped layer's weight. It holds no values, and any use but a lookup reads every row."""

    rows: TableParameter
    count: int

    @classmethod
    def convert(cls, weight: Any, rows: TableParameter) -> None:
        """In place, since the model may hold the weight elsewhere."""
        weight.grad = None
        if not weight.is_meta:
            weight.data = weight.new_zeros(1).expand(weight.shape)
        weight.rows, weight.count = rows, len(weight)
        weight.__class__ = cls

    def all_rows(self, differentiable: bool) -> Tensor:
        rows, table = self.rows, self.rows.table
        if rows.whole is None:
            raise RuntimeError(
                f"the weight of {table.name!r} was made on the meta device, so it cannot be used "
                "as a whole; call the layer, or use its table"
            )
        if not (differentiable and rows.requires_grad and torch.is_grad_enabled()):
            return Rows(rows, lambda: read_rows(rows).to(*rows.output_type)).mirror()
        contents.check_room(table, self.count, table.dim)
        note_once(
            table, f"the weight of {table.name!r} is used directly, which looks up all of its rows"
        )
        [found] = Lookup([rows], [], None)([torch.arange(self.count)], [None], [None], True)
        return Rows(rows, lambda: found.to(*rows.output_type)).mirror()

    def rows_of(self, ids: Tensor, padding: int | None) -> Tensor:
        """What `functional.embedding` gives, to a layer that `accelerate` was not shown."""
        padding = None if padding is None else padding % self.count
        [found] = Lookup([self.rows], [], padding, self.count)([ids], [None], [None], True)
        return found.to(*self.rows.output_type)

    def set_(self, source: Tensor) -> Self:  # type: ignore[override]
        """It never comes to `__torch_function__`."""
        self.rows.assign(source)
        return self

    @property
    def grad(self) -> Tensor | None:
        rows = self.rows
        if rows.grad is None or rows.whole is None or rows.stored.link.group:
            return rows.grad
        contents.check_room(rows.table, self.count, rows.table.dim)
        return Gradients(rows).mirror()

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        rows = self.rows
        if value is None or rows.whole is None or rows.stored.link.group:
            rows.grad = value
        else:
            Gradients(rows).mirror().copy_(value.to_dense())

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = name_of(function), kwargs or {}
        kind = getattr(function, "__name__", "")
        if name in _SIZES:
            return call_plainly(function, args, kwargs)
        if name in _FORWARDED and isinstance(args[0], cls):
            if kind == "__set__":
                return setattr(args[0].rows, name, args[1])
            member = getattr(args[0].rows, name)
            return member if kind == "__get__" else member(*args[1:], **kwargs)
        if name == "data" and kind == "__set__":
            return args[0].rows.assign(args[1])
        if name.startswith("register_") and name.endswith("_hook"):
            raise RuntimeError(
                f"the weight of {args[0].rows.table.name!r} is in a table, which runs no hooks; "
                "change its grad before the step, or hook the layer's output"
            )
        special = kwargs.get("max_norm") is not None or kwargs.get("scale_grad_by_freq")
        if function is nn.functional.embedding and not special:
            return args[1].rows_of(args[0], kwargs.get("padding_idx"))
        if function in _LOOKUPS and (kwargs.get("sparse") or kwargs.get("max_norm") is not None):
            raise ValueError(
                "a layer with sparse=True or max_norm shares the weight of a swapped one; give "
                "accelerate both, as in nn.ModuleList([model, other])"
            )
        # The functions of nn.init turn gradients off only once they are called.
        reads = name not in ("data", "detach") and not writes(name)
        args, kwargs = tree_map_only(cls, lambda each: each.all_rows(reads), (args, kwargs))
        return function(*args, **kwargs)

    def __repr__(self, *, tensor_contents: object = None) -> str:  # type: ignore[override]
        return repr(self.rows)

    def _ship(self, _: str) -> tuple[Any, ...]:
        return _arrived, (self.rows, self.count)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        self.rows.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object) -> NoReturn:
        self.rows.__reduce_ex__(0)


def _arrived(rows: TableParameter, count: int) -> nn.Parameter:
    weight = nn.Parameter(torch.empty(count, rows.table.dim, device="meta"))
    SwappedWeight.convert(weight, rows)
    return weight
