"""What `accelerate` turns PyTorch's layers and their weights into."""

import functools
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .. import _contents
from .._messages import Notes
from ._layers import Embedding, EmbeddingBag
from ._lookup import Lookup
from ._parameter import TableParameter, call_plainly, name_of

_SIZES = {"shape", "size", "dim", "ndim", "numel", "nelement", "__len__", "__hash__"}
_FORWARDED = {"device", "dtype", "layout", "is_cuda", "is_cpu", "is_meta", "is_sparse", "is_leaf"}
_FORWARDED |= {"requires_grad", "requires_grad_", "grad", "grad_fn", "is_floating_point"}
_FORWARDED |= {"element_size", "new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"}
METADATA = _SIZES | _FORWARDED

_note = Notes()


class _Copy(Tensor):
    """A view of a copy of all rows. What is changed in place is written to the table."""

    whole: Tensor
    rows: TableParameter

    @classmethod
    def of(cls, view: Tensor, whole: Tensor, rows: TableParameter) -> Self:
        new = view.as_subclass(cls)
        new.whole, new.rows = whole, rows
        return new

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        used: list[tuple[Tensor, int, TableParameter]] = []

        def plain(each: _Copy) -> Tensor:
            used.append((each.whole, each.whole._version, each.rows))
            return each.as_subclass(Tensor)

        args, kwargs = tree_map_only(cls, plain, (args, kwargs or {}))
        result = (Tensor.detach if name_of(function) == "data" else function)(*args, **kwargs)
        for whole, version, rows in used:
            if whole._version != version:
                _contents.write_rows(rows.table, range(len(whole)), whole.cpu().numpy())
            if isinstance(result, Tensor) and _storage(result) == _storage(whole):
                return cls.of(result, whole, rows)
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]


def _storage(tensor: Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else None


class SwappedWeight(nn.Parameter):
    """A swapped layer's weight. It holds no values, and any use of it looks up every row."""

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

    def _all_rows(self, differentiable: bool) -> Tensor:
        table = self.rows.table
        if self.rows.whole is None:
            raise RuntimeError(
                f"the weight of {table.name!r} was made on the meta device, so it cannot be used "
                "as a whole; call the layer, or use its table"
            )
        _contents.check_room(table, self.count, table.dim)
        if differentiable and self.rows.requires_grad and torch.is_grad_enabled():
            _note(f"the weight of {table.name!r} is used directly, which looks up all of its rows")
            [rows] = Lookup([self.rows], [], None)([torch.arange(self.count)], [None], [None], True)
            return rows.to(*self.rows.output_type)
        whole = torch.from_numpy(table.lookup(np.arange(self.count), train=False))
        whole = whole.to(*self.rows.output_type)
        return _Copy.of(whole, whole, self.rows)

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
            return args[0]._all_rows(False).copy_(args[1].detach())
        # The functions of nn.init turn gradients off only once they are called.
        reads = name not in ("data", "detach") and (name[-1:] != "_" or name[-2:] == "__")
        args, kwargs = tree_map_only(cls, lambda each: each._all_rows(reads), (args, kwargs))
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


@functools.cache
def _swapped_class(original: type[nn.Module]) -> type[nn.Module]:
    ours = EmbeddingBag if issubclass(original, nn.EmbeddingBag) else Embedding
    # A subclass keeps its own methods.
    exact = original in (nn.Embedding, nn.EmbeddingBag)
    return ours if exact else type(original.__name__, (ours, original), {})


def swap(layer: Any, rows: TableParameter) -> None:
    """In place, so that the layer keeps its hooks and attributes, and all references to it hold."""
    vars(layer).update(weight=layer._parameters.pop("weight"), _original=type(layer))
    pools = [layer.mode] if isinstance(layer, nn.EmbeddingBag) else []
    layer.__class__ = _swapped_class(layer._original)
    layer._connect([rows], pools, layer.padding_idx, layer.num_embeddings)
