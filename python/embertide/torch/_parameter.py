"""The parameter by which optimizers, gradient clipping and loss scaling reach a table."""

import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._adaptors import contents
from .._adaptors.layers import identity
from .._base.face import inner
from .._base.messages import note_once
from .._tables.stored import StoredTable
from .._tables.table import Table
from ._engine import Engine

# What a stand-in answers for itself.
_OWN = {"device", "dtype", "layout", "is_sparse", "is_cuda", "is_cpu", "is_meta", "is_mkldnn"}
_OWN |= {"grad", "grad_fn", "is_leaf", "requires_grad", "requires_grad_", "detach_", "_version"}
_OWN |= {"is_floating_point", "is_complex", "__hash__"}
_UNSCALE = "_amp_foreach_non_finite_check_and_unscale_"

_known = weakref.WeakValueDictionary[tuple[int, str], "TableParameter"]()
_DATA: Any = Tensor.data
_GRAD: Any = Tensor.grad
_REQUIRES_GRAD: Any = Tensor.requires_grad


def name_of(function: Any) -> str:
    """Of a function or a property, as `__torch_function__` is given it."""
    name: str = getattr(function, "__name__", "")
    return str(function.__self__.__name__) if name in ("__get__", "__set__") else name


def writes(name: str) -> bool:
    """Whether the method or function of this name changes a tensor's values."""
    if name.startswith("__"):
        return name in ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")
    return name.endswith("_") and name not in ("requires_grad_", "share_memory_", "detach_")


def call_plainly(function: Any, args: Any, kwargs: Any) -> Any:
    with torch._C.DisableTorchFunctionSubclass():  # noqa: SLF001
        return function(*args, **kwargs)


def version_of(tensor: Tensor) -> int:
    """It counts the writes to the tensor."""
    return tensor._version  # noqa: SLF001


def table_parameters(module: nn.Module, recurse: bool = True) -> list["TableParameter"]:
    return [each for each in module.parameters(recurse) if isinstance(each, TableParameter)]


class TableParameter(nn.Parameter):
    """One value that is never trained. Its `grad` stands for the table's pending gradients."""

    table: Table
    stored: StoredTable
    engine: Engine
    pending: bool
    output_type: tuple[torch.device, torch.dtype]
    follows_optimizer: bool  # whether the PyTorch optimizer's settings replace the table's own
    whole: int | None  # if all ids below some number have rows, as in PyTorch: that number
    looked_up = False  # for training, since its last step
    revision = 0  # counts the changes to its rows
    claim: dict[str, Any] | None = None  # in the `state` of the optimizer whose state the table has
    _own_part = slice(None)
    _seen_version = 0
    _trained = True

    @classmethod
    def of(cls, table: Table) -> "TableParameter":
        """Layers that share a table share its parameter."""
        if (known := _known.get(key := identity(table))) is not None:
            return known
        new = _known[key] = cls(torch.zeros(1, device="cpu").float())
        new.table, new.stored = table, inner(table)
        new.engine = Engine(new.stored.link)
        new.pending, new.follows_optimizer, new.whole = False, False, None
        new.output_type = new.device, new.dtype
        return new

    def follow(self, convert: Callable[[Tensor], Tensor]) -> None:
        """Takes the device and type that `convert` gives, for itself and for the rows it serves."""
        device, dtype = self.output_type
        like = convert(torch.zeros(1, device=device, dtype=dtype))
        self.output_type = like.device, like.dtype
        if not like.is_meta:
            _DATA.__set__(self, torch.zeros_like(like))

    def assign(self, values: Tensor) -> None:
        """Sets all rows of a swapped layer."""
        if self.whole is None or isinstance(values, TableParameter | _Value):
            self.refuse_write()
        if values.shape != (shape := (self.whole, self.table.dim)):
            raise ValueError(
                f"the rows of table {self.table.name!r} have shape {shape}, and cannot take "
                f"{tuple(values.shape)}"
            )
        matrix = values.detach().to("cpu", torch.float32).numpy()
        self.revision += 1
        contents.write_rows(self.table, range(self.whole), matrix)

    def refuse_write(self) -> NoReturn:
        way = "use its assign(ids, rows)" if self.whole is None else "write to the layer's weight"
        raise RuntimeError(
            f"this parameter only stands for table {self.table.name!r}, so a write to it would "
            f"change no row; {way}"
        )

    @property
    def requires_grad(self) -> bool:
        """From a plain attribute, as older releases of `torch.compile` cannot read the tensor's."""
        return self._trained

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        _REQUIRES_GRAD.__set__(self, value)
        self._trained = value

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    def detach(self) -> Tensor:
        return _Value.of(Tensor.detach(self), self)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        if not (isinstance(value, _Value) and value.owner is self):
            self.assign(value)

    def register_hook(self, hook: Any) -> Any:
        note_once(
            self.table,
            f"a hook on the parameter of table {self.table.name!r} never sees its gradients",
        )
        return super().register_hook(hook)  # type: ignore[no-untyped-call]

    @property
    def may_have_gradients(self) -> bool:
        """In a job, only the others know whether they have some."""
        sharded = self.stored.link.group is not None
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
            self.stored.link.core.drop_gradients(self.stored.number)
        self.pending = False

    def copy_gradients(self) -> Tensor:
        """The sum for each key that has a gradient. In a job, their means from all shards."""
        table, group = self.stored, self.stored.link.group
        if not group:
            return self.engine.read_sums(table)
        table.link.core.share_gradients([table.number], 1 / group.size)
        own = self.engine.read_sums(table).numpy()
        shards = group.gather_bytes(own.tobytes())
        first = sum(map(len, shards[: group.rank])) // own.itemsize
        self._own_part = slice(first, first + own.size)
        sums = np.frombuffer(bytearray().join(shards), np.float32)
        return torch.from_numpy(sums).view(-1, table.dim)

    def replace_gradients(self, sums: Tensor) -> None:
        """With a changed result of `copy_gradients`."""
        self.engine.write_sums(self.stored, sums.reshape(-1)[self._own_part])

    def report_misuse(self) -> None:
        """Says what has been done to the value itself since the last call. No lookup uses it."""
        differentiated, written = _GRAD.__get__(self) is not None, self._version
        if differentiated:
            _GRAD.__set__(self, None)
        # DistributedDataParallel copies every parameter, and gives each a gradient.
        if differentiated and not self.stored.link.group:
            note_once(
                self.table,
                f"the loss uses the parameter of table {self.table.name!r}, which is not its rows, "
                "so that term does not reach them; give the optimizer a weight_decay instead",
            )
        if written != self._seen_version and not self.stored.link.group:
            self._seen_version = written
            note_once(
                self.table,
                f"a write to the parameter of table {self.table.name!r} has changed no row",
            )

    def __repr__(self, *, tensor_contents: object = None) -> str:  # type: ignore[override]
        return f"Parameter for {self.table!r}"

    def _ship(self, _: str) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("follows_optimizer", "whole", "claim")}
        return _arrived, (self.table, self.requires_grad, state)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            f"a model with table {self.table.name!r} cannot be pickled or copied; use "
            "its state_dict(), or save() or to_plain() of embertide.torch"
        )

    def __deepcopy__(self, memo: object) -> NoReturn:
        self.__reduce_ex__(0)


class _Value(Tensor):
    """The `data` of a table's parameter."""

    owner: TableParameter

    @classmethod
    def of(cls, view: Tensor, owner: TableParameter) -> Self:
        new = view.as_subclass(cls)
        new.owner = owner
        return new

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, first = name_of(function), args[0] if args else (kwargs or {}).get("tensor")
        if isinstance(first, cls) and name == "copy_":
            first.owner.assign(args[1])
            return first
        if isinstance(first, cls) and writes(name):
            first.owner.refuse_write()
        return call_plainly(function, args, kwargs or {})

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.clone()


def _on_data(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self.data, name)(*args, **kwargs)


# A `__torch_function__` would see these too, but would slow every lookup.
for _name in filter(writes, dir(Tensor)):
    if _name.startswith("__") or not _name.startswith("_"):
        setattr(TableParameter, _name, _on_data(_name))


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
        new = torch.empty(0, device=owner.engine.sums_device, dtype=torch.float32).as_subclass(cls)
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
            copies.append((each, sums, version_of(sums)))
            return sums

        args, kwargs = tree_map_only(cls, copy, (args, kwargs or {}))
        if name == _UNSCALE and any(sums.is_cpu for _, sums, _ in copies):
            _finish_copies_to_host([each.owner for each, _, _ in copies])
        result = function(*args, **kwargs)
        for each, sums, version in copies:
            # Some fused operations write without counting a version.
            if version_of(sums) != version or writes(name):
                each.owner.replace_gradients(sums)
            result = each if result is sums else result
        return result


def _finish_copies_to_host(owners: list[TableParameter]) -> None:
    """A `GradScaler` on a GPU has only queued the copies of its scale and its flag to the host."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        served = {each.output_type[0] for each in owners}
        for index in {torch.cuda.current_device(), *(d.index for d in served if d.type == "cuda")}:
            torch.cuda.current_stream(index).synchronize()


def _zero(given: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
    """A lazy optimizer would move a row whose gradient is zero, so the gradient goes instead."""
    for each in [given] if isinstance(given, Tensor) else given:
        if isinstance(each, PendingGradients):
            each.owner.drop_gradients()
        else:
            each.zero_()
    return given
