"""The parameter by which optimizers, gradient clipping and loss scaling reach a table."""

import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._table import Table

# What a stand-in answers for itself.
_OWN = {"device", "dtype", "layout", "is_sparse", "is_cuda", "is_cpu", "is_meta", "is_mkldnn"}
_OWN |= {"grad", "grad_fn", "is_leaf", "requires_grad", "requires_grad_", "detach_", "_version"}
_OWN |= {"is_floating_point", "is_complex", "__hash__"}

_known = weakref.WeakValueDictionary[tuple[int, str], "TableParameter"]()


def name_of(function: Any) -> str:
    """Of a function or a property, as `__torch_function__` is given it."""
    name: str = getattr(function, "__name__", "")
    return str(function.__self__.__name__) if name in ("__get__", "__set__") else name


def call_plainly(function: Any, args: Any, kwargs: Any) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


class TableParameter(nn.Parameter):
    """One value that is never trained. Its `grad` stands for the table's pending gradients."""

    table: Table
    pending: bool
    output_type: tuple[torch.device, torch.dtype]
    follows_optimizer: bool  # whether the PyTorch optimizer's settings replace the table's own
    whole: int | None  # if all ids below some number have rows, as in PyTorch: that number
    looked_up = False  # for training, since its last step
    _own_part = slice(None)

    @classmethod
    def of(cls, table: Table) -> "TableParameter":
        """Layers that share a table share its parameter."""
        if not isinstance(table, Table):
            raise TypeError(f"a layer takes a table, such as store.table('ad', 16), not {table!r}")
        if (known := _known.get((id(table._link), table.name))) is not None:
            return known
        new = _known[id(table._link), table.name] = cls(torch.zeros(1, device="cpu").float())
        new.table, new.pending, new.follows_optimizer, new.whole = table, False, False, None
        new.output_type = new.device, new.dtype
        return new

    def follow(self, convert: Callable[[Tensor], Tensor]) -> None:
        """Takes the device and type that `convert` gives, for itself and for the rows it serves."""
        device, dtype = self.output_type
        like = convert(torch.zeros(1, device=device, dtype=dtype))
        self.output_type = like.device, like.dtype
        if not like.is_meta:
            self.data = torch.zeros_like(like)

    @property
    def may_have_gradients(self) -> bool:
        """In a job, only the others know whether they have some."""
        sharded = self.table._link.group is not None
        return self.pending or (sharded and self.looked_up and self.requires_grad)

    @property
    def grad(self) -> Tensor | None:
        return PendingGradients.of(self) if self.may_have_gradients else None

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is None:
            self.drop_gradients()
        elif not (isinstance(value, PendingGradients) and value.owner is self):
            self.replace_gradients(value)

    def drop_gradients(self) -> None:
        if self.may_have_gradients:
            self.table._store.drop_gradients(self.table._number)
        self.pending = False

    def copy_gradients(self) -> Tensor:
        """The sum for each key that has a gradient. In a job, their means from all shards."""
        table, group = self.table, self.table._link.group
        if group:
            table._store.share_gradients([table._number], 1 / group.size)
        _, sums = table._store.gradients(table._number)
        if group:
            shards = group.gather_bytes(sums.tobytes())
            first = sum(map(len, shards[: group.rank])) // sums.itemsize
            self._own_part = slice(first, first + len(sums))
            sums = np.frombuffer(bytearray().join(shards), np.float32)
        return torch.from_numpy(sums).view(-1, table.dim)

    def replace_gradients(self, sums: Tensor) -> None:
        """With a changed result of `copy_gradients`."""
        values = sums.detach().to("cpu", torch.float32).contiguous().view(-1)
        self.table._store.replace_gradients(self.table._number, values.numpy()[self._own_part])

    def was_differentiated(self) -> bool:
        """Whether the value itself got a gradient since the last call. No lookup gives it one."""
        stored: Any = Tensor.grad
        found = stored.__get__(self) is not None
        if found:
            stored.__set__(self, None)
        return found

    def __repr__(self, *, tensor_contents: object = None) -> str:  # type: ignore[override]
        return f"Parameter for {self.table!r}"

    def _ship(self, _: str) -> tuple[Any, ...]:
        state = {"follows_optimizer": self.follows_optimizer, "whole": self.whole}
        return _arrived, (self.table, self.requires_grad, state)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            f"a model with table {self.table.name!r} cannot be pickled or copied; use "
            "its state_dict(), or save() or to_plain() of embertide.torch"
        )

    def __deepcopy__(self, memo: object) -> NoReturn:
        self.__reduce_ex__(0)


def _arrived(table: Table, requires_grad: bool, state: dict[str, Any]) -> TableParameter:
    new = TableParameter.of(table)
    vars(new).update(state)
    new.requires_grad = requires_grad
    return new


class PendingGradients(Tensor):
    """Operations on it run on the table's summed gradients, and those in place change them."""

    owner: TableParameter

    @classmethod
    def of(cls, owner: TableParameter) -> Self:
        new = torch.empty(0, device="cpu", dtype=torch.float32).as_subclass(cls)
        new.owner = owner
        return new

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = name_of(function)
        if name in _OWN and getattr(function, "__name__", "") != "__set__":
            return call_plainly(function, args, kwargs or {})
        if name in ("data", "detach"):
            if len(args) == 2:
                args[0].owner.grad = args[1]
            return args[0]
        if name in ("zero_", "_foreach_zero_"):
            return _zero(args[0])
        copies: list[tuple[PendingGradients, Tensor, int]] = []

        def copy(each: PendingGradients) -> Tensor:
            sums = each.owner.copy_gradients()
            copies.append((each, sums, sums._version))
            return sums

        args, kwargs = tree_map_only(cls, copy, (args, kwargs or {}))
        result = function(*args, **kwargs)
        for each, sums, version in copies:
            # Some fused operations write without counting a version.
            if sums._version != version or (name.endswith("_") and not name.endswith("__")):
                each.owner.replace_gradients(sums)
            result = each if result is sums else result
        return result


def _zero(given: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
    """A lazy optimizer would move a row whose gradient is zero, so the gradient goes instead."""
    for each in [given] if isinstance(given, Tensor) else given:
        if isinstance(each, PendingGradients):
            each.owner.drop_gradients()
        else:
            each.zero_()
    return given
